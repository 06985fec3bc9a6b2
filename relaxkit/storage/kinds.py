"""The table of what can be stored. A file holds these tags, and can call up nothing that is not listed here.

When a class or a function moves, change its home below and keep its tag.
"""

from __future__ import annotations

import sys
from dataclasses import is_dataclass
from functools import cache
from importlib import import_module
from pkgutil import iter_modules, resolve_name
from typing import Any

import numpy as np

from relaxkit import checker
from relaxkit.errors import FormatError, ModelError
from relaxkit.modeling.scalars import ScalarFormula, ScalarVariable
from relaxkit.storage import modeling, values
from relaxkit.storage.codec import ATTRIBUTES, ITSELF, MEMBER, Codec, Fields, record

_RECORD = record()

# Each tag has a codec and the home of its class. That is text, so that a file imports only what it holds.
_KINDS: dict[str, tuple[Codec, str]] = {
    "list": (values.LIST, "builtins:list"),
    "dict": (values.DICT, "builtins:dict"),
    "slice": (values.SLICE, "builtins:slice"),
    "partial": (values.PARTIAL, "functools:partial"),
    "scalar": (values.SCALAR, "numpy:generic"),
    "object array": (values.OBJECT_ARRAY, "numpy:ndarray"),
    "random state": (values.RANDOM_STATE, "numpy.random:RandomState"),
    "csr array": (values.SPARSE, "scipy.sparse:csr_array"),
    "csr matrix": (values.SPARSE, "scipy.sparse:csr_matrix"),
    "csc array": (values.SPARSE, "scipy.sparse:csc_array"),
    "missing": (ITSELF, "pandas:NA"),
    # Models
    "model": (modeling.MODEL, "relaxkit.model:Model"),
    "variable": (modeling.VARIABLE, "relaxkit.modeling.scalars:ArrayVariable"),
    "expression": (modeling.EXPRESSION, "relaxkit.modeling.expression:Formula"),
    "ratio": (modeling.RATIO, "relaxkit.modeling.expression:Ratio"),
    "constraint": (modeling.CONSTRAINT, "relaxkit.modeling.constraint:Constraint"),
    "scalar constraint": (modeling.SCALAR_CONSTRAINT, "relaxkit.modeling.scalars:ScalarConstraint"),
    "relation": (MEMBER, "relaxkit.modeling.constraint:Relation"),
    "quadratics": (modeling.QUADRATICS, "relaxkit.linalg.quadratics:Quadratics"),
    "program": (modeling.PROGRAM, "relaxkit.modeling.program:Program"),
    "named rows": (_RECORD, "relaxkit.modeling.program:NamedRows"),
    "complex": (modeling.COMPLEX, "relaxkit.modeling.complex:Complex"),
    "operation": (MEMBER, "relaxkit.modeling.definitions:Operation"),
    "definition": (_RECORD, "relaxkit.modeling.definitions:Definition"),
    "atom": (modeling.ATOM, "relaxkit.modeling.hidden:Atom"),
    "hidden": (modeling.HIDDEN, "relaxkit.modeling.hidden:Hidden"),
    "cones": (_RECORD, "relaxkit.cones:Cones"),
    # Relaxations and results
    "relaxation": (_RECORD, "relaxkit.relaxation:Relaxation"),
    "moment relaxation": (_RECORD, "relaxkit.hierarchy:MomentRelaxation"),
    "order": (_RECORD, "relaxkit.reductions.hierarchy:Order"),
    "moment table": (_RECORD, "relaxkit.modeling.moments:MomentTable"),
    "ring": (_RECORD, "relaxkit.modeling.expansion:Ring"),
    "recipe": (_RECORD, "relaxkit.solve.recipe:Recipe"),
    "blocks": (_RECORD, "relaxkit.reductions.blocks:Blocks"),
    "cuts": (_RECORD, "relaxkit.cuts.request:Cuts"),
    "result": (modeling.RESULT, "relaxkit.result:Result"),
    "status": (MEMBER, "relaxkit.control:Status"),
    "progress": (_RECORD, "relaxkit.result:Progress"),
    "moments": (modeling.MOMENTS, "relaxkit.modeling.moments:Moments"),
    "warm start": (_RECORD, "relaxkit.result:WarmStart"),
    "comparison": (_RECORD, "relaxkit.studies.table:Comparison"),
    "comparison row": (_RECORD, "relaxkit.studies.table:Row"),
    # Estimators
    "s3vm classifier": (ATTRIBUTES, "relaxkit.estimators:S3VMClassifier"),
    "multiple kernel svc": (ATTRIBUTES, "relaxkit.estimators:MultipleKernelSVC"),
    "normalized cut": (ATTRIBUTES, "relaxkit.estimators:NormalizedCut"),
    "normalized cut classifier": (ATTRIBUTES, "relaxkit.estimators:NormalizedCutClassifier"),
    "scaler": (ATTRIBUTES, "relaxkit.estimators.scaling:Scaler"),
    "encoder": (_RECORD, "relaxkit.estimators.encoding:Encoder"),
    "encoded column": (_RECORD, "relaxkit.estimators.encoding:Column"),
    "accuracy": (_RECORD, "relaxkit.estimators.validation:Accuracy"),
    "vicinity": (_RECORD, "relaxkit.estimators.novelty:Vicinity"),
    "graph kernel": (ATTRIBUTES, "relaxkit.estimators.kernels:Graph"),
    "principal components": (ATTRIBUTES, "relaxkit.estimators.selection:_PrincipalComponents"),
    "decision": (_RECORD, "relaxkit.estimators.forms:Decision"),
    "kernel expansion": (ITSELF, "relaxkit.estimators.kernels:_expanded"),
    "gaussian kernel": (ITSELF, "relaxkit.estimators.kernels:_gaussian"),
    "gaussian kernel in single precision": (ITSELF, "relaxkit.estimators.kernels:_single_gaussian"),
    "linear function": (ITSELF, "relaxkit.estimators.kernels:_product"),
    "bump features": (ITSELF, "relaxkit.estimators.kernels:_bumps"),
    "ramp features": (ITSELF, "relaxkit.estimators.steps:_ramps"),
    "clipped features": (ITSELF, "relaxkit.estimators.steps:_clipped"),
    "neighbour mean": (ITSELF, "relaxkit.estimators.kernels:_interpolated"),
    "affinity rows": (ITSELF, "relaxkit.estimators.kernels:_joined"),
    "kernel mixture": (ITSELF, "relaxkit.estimators.selection:_mixed"),
    "multiply": (ITSELF, "numpy:multiply"),
    # What estimators hold of scikit-learn
    "nearest neighbors": (values.NEIGHBOURS, "sklearn.neighbors:NearestNeighbors"),
    "standard scaler": (ATTRIBUTES, "sklearn.preprocessing:StandardScaler"),
    "kernel centerer": (ATTRIBUTES, "sklearn.preprocessing:KernelCenterer"),
    "pca": (ATTRIBUTES, "sklearn.decomposition:PCA"),
    "kernel pca": (ATTRIBUTES, "sklearn.decomposition:KernelPCA"),
    "chi2 kernel": (ITSELF, "sklearn.metrics.pairwise:chi2_kernel"),
    "cosine similarity": (ITSELF, "sklearn.metrics.pairwise:cosine_similarity"),
    "laplacian kernel": (ITSELF, "sklearn.metrics.pairwise:laplacian_kernel"),
    "linear kernel": (ITSELF, "sklearn.metrics.pairwise:linear_kernel"),
    "polynomial kernel": (ITSELF, "sklearn.metrics.pairwise:polynomial_kernel"),
    "rbf kernel": (ITSELF, "sklearn.metrics.pairwise:rbf_kernel"),
}


@cache
def all_kinds() -> dict[str, tuple[Codec, str]]:
    """The table, and each of the checker's dataclasses and named tuples under the name of its class."""
    kinds = dict(_KINDS)
    for found in iter_modules(checker.__path__, f"{checker.__name__}."):
        for name, cls in vars(import_module(found.name)).items():
            is_own = isinstance(cls, type) and cls.__module__ == found.name
            if is_own and (is_dataclass(cls) or hasattr(cls, "_fields")):
                assert name not in kinds, f"two of the checker's classes are named {name}"
                kinds[name] = _RECORD, f"{found.name}:{name}"
    return kinds


_at_home = cache(resolve_name)


def built(tag: str, fields: Fields) -> Any:
    """The object with this tag and these fields."""
    if tag not in all_kinds():
        raise FormatError(f"this release knows no {tag!r:.60}: upgrade relaxkit, or else the file is damaged")
    codec, home = all_kinds()[tag]
    try:
        return codec.build(_at_home(home), fields)
    except (TypeError, ValueError) as error:
        raise FormatError(f"its {tag} is damaged, or of a later release: {error}") from error


class Tags:
    """Finds the tags of objects. A class whose module is not loaded has no instances, so it is not looked up."""

    def __init__(self) -> None:
        self._of_class: dict[type, str] = {ScalarVariable: "variable", ScalarFormula: "expression"}
        self._of_identity: dict[int, str] = {}
        for tag, (codec, home) in all_kinds().items():
            if home.partition(":")[0] not in sys.modules:
                continue
            if codec is ITSELF:
                self._of_identity[id(_at_home(home))] = tag
            else:
                self._of_class[_at_home(home)] = tag

    def taken_apart(self, thing: Any) -> tuple[str, Fields]:
        """The tag and the fields of an object."""
        cls = np.generic if isinstance(thing, np.generic) else type(thing)
        tag = self._of_identity.get(id(thing)) or self._of_class.get(cls)
        if tag is None and callable(thing):
            raise ModelError(
                f"cannot save the function {getattr(thing, '__name__', cls.__name__)}, since a saved file holds no "
                "code. For a cut function, save the result, or a relaxation with cuts=result.cuts. For a kernel, "
                "use kernel='precomputed' or one of sklearn.metrics.pairwise"
            )
        if tag is None:
            raise ModelError(
                f"cannot save a {cls.__name__}: save takes models, relaxations, results, certificates and "
                "relaxkit's estimators, also in lists, tuples and dicts"
            )
        try:
            return tag, all_kinds()[tag][0].parts(thing)
        except (TypeError, ValueError) as error:
            raise ModelError(f"cannot save this {tag}: {error}") from error
