"""The problems of each family, public and freshly generated, smallest first."""

from functools import partial

import numpy as np
from scipy import sparse

import relaxkit as rk
from benchmarks import generated, standard_form
from benchmarks.race import Answer, Case
from benchmarks.timing import instances
from relaxkit.datasets import load_ssl_book
from relaxkit.estimators import MultipleKernelSVC, NormalizedCut, S3VMClassifier
from relaxkit.formats import read_graph
from relaxkit.formats.benchmarks import read_triplets
from relaxkit.formats.lines import Lines, read_text
from relaxkit.formats.sdpa import parse_sdpa, sdpa_model

S3VM_COST = 1.5


def public(folder, *names):
    """The name without its suffix, the path and the reference values of these files, or of all."""
    files = instances(folder)
    return [(name.rpartition(".")[0], *files[name]) for name in names or files]


def by_size(cases):
    return sorted(cases, key=lambda case: case.size)


def exported_case(name, size, model, **facts):
    return Case(name, size, model, lambda: standard_form.exported(model().relax("full")), **facts)


def max_cut_case(name, A, reference=None):
    return Case(name, A.shape[0], partial(rk.models.max_cut, A), partial(standard_form.max_cut, A), reference)


def max_cut(seed):
    cases = [
        max_cut_case(name, read_graph(path, "gset").adjacency, float(facts["sdp_bound"]))
        for name, path, facts in public("gset")
    ]
    graphs = {
        name: read_graph(instances("biqmac")[name][0], "gset").adjacency for name in ("g05_60.0", "w05_100.0")
    }
    graphs |= {f"dense {n}": generated.symmetric(n, 1, seed) * (1 - np.eye(n)) for n in (300, 1200)}
    graphs |= {f"torus {n}": generated.torus(n, seed) for n in (2500, 6400)}
    graphs |= {"cubic torus 8000": generated.torus(8000, seed, dimensions=3)}
    graphs |= {"triangulation 30000": generated.triangulation(30_000, seed)}
    graphs |= {f"random {n}": generated.random_graph(n, 8, seed) for n in (3000, 12_000)}
    return by_size([*cases, *(max_cut_case(name, A) for name, A in graphs.items())])


def qubo_case(name, Q):
    def model():
        m = rk.Model()
        y = m.binary(Q.shape[0])
        m.minimize(y @ Q @ y)
        return m

    return Case(name, Q.shape[0], model, partial(standard_form.qubo, Q))


def qubo_matrix(path):
    n, (i, j), values = read_triplets(Lines(path, read_text(path)), "variables", "entries")
    return sparse.csr_array((values * np.where(i == j, 1, 2), (i, j)), (n, n))


def qubo(seed):
    files = public("biqmac", "bqp50-1.sparse", "be100.1.sparse", "bqp100-1.sparse", "bqp250-1.sparse")
    matrices = {name: qubo_matrix(path) for name, path, _ in files}
    matrices |= {f"dense {n}": generated.symmetric(n, 1, seed) for n in (500, 1000, 1500)}
    matrices |= {"a tenth full 2500": generated.symmetric(2500, 0.1, seed)}
    matrices |= {f"sparse {n}": generated.symmetric(n, 20 / n, seed) for n in (1000, 2500, 8000)}
    matrices |= {"lattice 40000": generated.lattice_qubo(40_000, seed)}
    return by_size(qubo_case(name, Q) for name, Q in matrices.items())


def box_qp_data(path):
    """Q and c of the maximum of x'Qx + c'x."""
    numbers = np.array(path.read_text().split(), dtype=float)
    n = int(numbers[0])
    return numbers[n + 1 :].reshape(n, n) / 2, numbers[1 : n + 1]


def box_qp_case(name, Q, c):
    def model():
        m = rk.Model()
        x = m.continuous(len(c), lower=0, upper=1)
        m.maximize(x @ Q @ x + c @ x)
        return m

    return Case(name, len(c), model, partial(standard_form.box_qp, Q, c))


def box_qp(seed):
    files = public("boxqp", "spar050-050-1.in", "spar100-025-1.in", "spar100-050-1.in", "spar125-075-1.in")
    cases = [box_qp_case(name, *box_qp_data(path)) for name, path, _ in files]
    dense = [("dense", n, 1) for n in (250, 500, 1000)]
    for kind, n, density in (
        *dense,
        ("sparse", 1500, 0.01),
        ("a tenth full", 2000, 0.1),
        ("sparse", 5000, 0.001),
    ):
        c = np.random.default_rng(seed).uniform(-100, 100, n)
        cases.append(box_qp_case(f"{kind} {n}", generated.symmetric(n, density, seed), c))
    return cases


def qplib_case(name, path, facts):
    model = rk.read(path)
    return exported_case(name, int(facts["nvars"]), lambda: model)


def qcqp(seed):
    files = public("qplib", *(f"QPLIB_{number}.qplib" for number in ("1157", "0067", "3815")))
    cases = [qplib_case(*file) for file in files]
    cases += [
        exported_case(f"10 ellipsoids {n}", n, generated.ellipsoids(n, 10, seed)) for n in (100, 250, 400)
    ]
    cases += [exported_case(f"banded {n}", n, generated.banded(n, seed)) for n in (200, 1000, 3000)]
    cases += [
        exported_case(f"knapsack {n}", n, partial(rk.toys.knapsack, n, seed=seed)) for n in (100, 300, 600)
    ]
    return by_size(cases)


def s3vm_case(name, X, labels):
    K = generated.gaussian_kernel(X)

    def estimator(limit):
        plain = {"balance": None, "fit_intercept": False, "unlabeled_weight": 1, "unlabeled": 0}
        return Answer.of(
            S3VMClassifier("precomputed", S3VM_COST, time_limit=limit, **plain).fit(K, labels).result_
        )

    model, sdp = (partial(build, K, labels, S3VM_COST) for build in (rk.models.s3vm, standard_form.s3vm))
    return Case(name, len(K), model, sdp, roads={"estimator": estimator})


def a_tenth_labelled(classes, seed):
    return np.where(np.random.default_rng(seed).permutation(len(classes)) < len(classes) // 10, classes, 0)


def s3vm(seed):
    tables = {
        name: np.loadtxt(path)
        for name, path, _ in public("s3vm", "art100.txt", "heart.txt", "ionosphere.txt", "wdbc.txt")
    }
    sets = {name: (table[:, :-1], table[:, -1]) for name, table in tables.items()}
    sets |= {f"clouds {n}": generated.clouds(n, seed) for n in (50, 1000)}
    cases = [s3vm_case(name, X, a_tenth_labelled(classes, seed)) for name, (X, classes) in sets.items()]
    X, y, _ = load_ssl_book("BCI")
    return by_size([*cases, s3vm_case("BCI", X, np.where(y < 0, 0, 2 * y - 1))])


def normalized_cut_case(name, A):
    def estimator(limit):
        return Answer.of(NormalizedCut(affinity="precomputed", time_limit=limit).fit(A).result_)

    model, sdp = (partial(build, A) for build in (rk.models.normalized_cut, standard_form.normalized_cut))
    return Case(name, A.shape[0], model, sdp, roads={"estimator": estimator})


def normalized_cut(seed):
    files = public("graphs", "dolphins.mtx", "polbooks.gml", "football.gml", "add20.graph")
    graphs = {name: read_graph(path).adjacency for name, path, _ in files}
    graphs |= {f"triangulation {n}": generated.triangulation(n, seed) for n in (300, 500, 800, 1500)}
    return by_size(normalized_cut_case(name, A) for name, A in graphs.items())


def dominance_case(name, X, width=0.5):
    K = generated.gaussian_kernel(X, width)

    def function(limit):
        total = rk.models.reduce_diagonal(K, time_limit=limit)[1].sum()
        return Answer(total, total, "", {})

    model, sdp = partial(rk.models.diagonal_dominance, K), partial(standard_form.over_signs, K, "min")
    return Case(f"dominance, {name}", len(K), model, sdp, roads={"function": function})


def fusion_case(name, X, classes):
    """Five centred kernels with free weights, scaled as the estimator scales them."""
    n, centring = len(X), np.eye(len(X)) - 1 / len(X)
    kernels = [X @ X.T, *(generated.gaussian_kernel(X, width) for width in (0.25, 0.5, 1, 2))]
    kernels = [centring @ K @ centring * n / np.vdot(centring, K) for K in kernels]
    stacked = np.dstack(kernels)

    def estimator(limit):
        fitted = MultipleKernelSVC("precomputed", nonnegative=False, time_limit=limit, unlabeled=0)
        fitted.fit(stacked, classes)
        return Answer(fitted.bound_, fitted.objective_, "", {})

    model = partial(rk.models.data_fusion, kernels, classes, 1.0, trace=n)
    sdp = partial(standard_form.fusion, kernels, classes, 1.0, n)
    return Case(f"fusion, {name}", n, model, sdp, roads={"estimator": estimator})


def kernel_learning(seed):
    heart = np.loadtxt(instances("s3vm")["heart.txt"][0])
    cases = [dominance_case(f"clouds {n}", generated.clouds(n, seed)[0]) for n in (100, 400, 600, 1000)]
    cases.append(dominance_case("smooth 400", generated.clouds(400, seed)[0], width=2))
    cases += [dominance_case("heart", heart[:, :-1]), fusion_case("heart", heart[:, :-1], heart[:, -1])]
    cases += [fusion_case(f"clouds {n}", *generated.clouds(n, seed)) for n in (100, 200, 400)]
    return by_size(cases)


def sdpa_case(name, content, reference=None):
    size = max(len(content.cost), sum(map(abs, content.orders)))
    return Case(name, size, partial(sdpa_model, content), partial(standard_form.Sdp, content), reference)


def sdplib_case(name, path, facts):
    return sdpa_case(name, parse_sdpa(path), float(facts["value"]))


def sdplib_files():
    """Those that have an optimal value."""
    return by_size(sdplib_case(*file) for file in public("sdplib") if file[2]["value"])


def sdplib(seed):
    """The files, and generated problems like the larger members of its series `theta` and `gpp`."""
    generators = {
        "theta 200": (standard_form.theta, 200, 20),
        "gpp 500": (standard_form.equipartition, 500, 5),
    }
    larger = [
        sdpa_case(f"generated {name}", form(generated.random_graph(n, degree, seed).sign()).content)
        for name, (form, n, degree) in generators.items()
    ]
    return by_size([*sdplib_files(), *larger])
