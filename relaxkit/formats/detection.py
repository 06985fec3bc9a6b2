"""Which format a file is in."""

from __future__ import annotations

import re
from itertools import islice
from pathlib import Path

from relaxkit.errors import FormatError
from relaxkit.formats.catalogue import FORMATS, Format, Kind
from relaxkit.formats.lines import is_number, read_text

_ALIASES = {"biqmac": "gset", "tsv": "csv", "xlsx": "csv", "npz": "npy"}
_NOT_READ = {
    (".numbers",): "is a workbook of Apple's Numbers: export it as CSV or for Excel",
    (".clusters", ".labels", "-labels.txt"): "labels a graph's nodes: use --labels or read_labels",
    (".sol",): "is a solution, not a problem",
    (".zip", ".xz", ".zst", ".7z", ".tar"): "is an archive: unpack it, or pack the file alone with gzip",
}

_SIGNATURES = {
    "mtx": r"\A%%MatrixMarket",
    "qbsolv": r"^p qubo ",
    "dimacs": r"^p (edges?|col) +\d+ +\d+",
    "dimod": r"^#.*vartype[:=]",
    "cbf": r"^VER *\n *\d",
    "mps": r"^ROWS *\n",
    "lp": r"\A(\s*\\.*\n)*+\s*(?i:(min|max)(imi[sz]e|imum)?(\s*\n|\s+\w+:))",
    "qplib": r"\A(\s*[#%!].*\n)*+.*\n *[LDCQ][CBMIG][NBLDCQ]\b.*\n *(?i:(min|max)imi[sz]e)",
    "gml": r"^ *graph\s*\[",
    "graphml": r"<graphml\b",
    "gexf": r"<gexf\b",
    "pajek": r"^(?i:\*vertices) +\d",
}
"""What the start of a file holds in one format alone."""

_HEAD_LENGTH, _HEAD_ROWS = 20_000, 20
"""The characters that are searched for a signature, and the rows whose shape counts."""


def detect(path: Path, format: str | None, kind: Kind | None) -> Format:
    """The format as named, else by the suffix, else by a signature, else by the shape of the lines."""
    candidates = [known for known in FORMATS if kind in (None, known.kind)]
    allowed = ", ".join(dict.fromkeys(known.name for known in candidates))
    member, is_assumed = None, False
    if format is None:
        name, is_assumed = _by_file(path, kind)
        name = "edges" if (kind, name) == ("graph", "csv") else name
    elif numbered := re.fullmatch(r"orlib:([1-9]\d{0,8})", format.lower()):
        name, member = "orlib", int(numbered[1])
    else:
        name = _ALIASES.get(format.lower(), format.lower())
    for known in candidates:
        if known.name == name:
            return known._replace(member=member, is_assumed=is_assumed)
    if format is not None:
        raise FormatError(f"the format must be one of {allowed}, not {format!r}")
    held = detect(path, name, None).kind
    raise FormatError(
        f"{path} holds a {held} ({name}), not a {kind}; if it is one, name its format: {allowed}"
    )


def _by_file(path: Path, kind: Kind | None) -> tuple[str, bool]:
    """The format's name, and whether only the shape of the lines speaks for it."""
    file_name = path.name.lower().removesuffix(".gz").removesuffix(".bz2")
    for endings, reason in _NOT_READ.items():
        if file_name.endswith(endings):
            raise FormatError(f"{path} {reason}; if it is not, name its format")
    for known in FORMATS:
        if file_name.endswith(tuple(known.suffixes.split())):
            return known.name, False
    text = read_text(path)
    for name, signature in _SIGNATURES.items():
        if re.search(signature, text[:_HEAD_LENGTH], re.MULTILINE):
            return name, False
    return _by_shape(path, text, kind), True


def _by_shape(path: Path, text: str, kind: Kind | None) -> str:
    rows = [line[0].split() for line in islice(re.finditer(r"(?m)^[ \t]*[^\s#%].*", text), _HEAD_ROWS)]
    if not rows and kind == "graph":
        return "edges"
    if not rows:
        raise FormatError(f"{path}, line 1: the file is empty")
    if kind in (None, "table") and re.fullmatch(r"\d+:\S+", rows[0][-1]) and is_number(rows[0][0]):
        return "svmlight"
    if kind == "table":
        return "csv"
    is_header = all(word.isdecimal() for word in rows[0])
    if kind != "graph" and len(rows[0]) == 1 and (is_header or kind == "problem"):
        return _after_one_number(path, text, rows)
    if kind == "problem" or (is_header and len(rows[0]) == 2 and {len(row) for row in rows[1:]} == {3}):
        return "gset"
    has_fractions = any(is_number(word) and not word.isdecimal() for row in rows for word in row[:2])
    return "edges" if kind == "graph" or (len(rows[-1]) in (2, 3) and not has_fractions) else "csv"


def _after_one_number(path: Path, text: str, rows: list[list[str]]) -> str:
    """Three formats start with a number on its own. If none fits, BoxQP's reader says what is wrong."""
    n = float(rows[0][0]) if is_number(rows[0][0]) else 0
    count = len(re.sub("[#%].*", "", text).split()) - 1
    fits = {
        "boxqp": count == n + n * n,
        "qaplib": count == 2 * n * n,
        "orlib": [len(row) for row in rows[1:3]] == [2, 3],
    }
    names = [name for name, fit in fits.items() if fit] or ["boxqp"]
    if len(names) > 1:
        readings = " or ".join(f"{detect(path, name, 'problem').title} (--format {name})" for name in names)
        raise FormatError(f"{path}, line 1: this could be {readings}: name the format")
    return names[0]
