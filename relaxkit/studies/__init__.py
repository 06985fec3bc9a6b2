"""Tools for judging a relaxation: is it valid, how tight is it, and what does it cost?"""

from relaxkit.studies import toys
from relaxkit.studies.comparison import compare
from relaxkit.studies.table import Comparison, Row
from relaxkit.studies.validity import Report, check
from relaxkit.studies.workers import cluster

__all__ = ["Comparison", "Report", "Row", "check", "cluster", "compare", "toys"]
