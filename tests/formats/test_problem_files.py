import csv
import gzip
import itertools

import numpy as np
import pytest

from format_samples import SAMPLES, content, feasible, objective
from relaxkit import FormatError, TooLargeError
from relaxkit.formats import identify, read


@pytest.fixture
def sample(written):
    return lambda name: read(written(name, SAMPLES[name]))


def test_gset_counts_the_weight_of_cut_edges(sample):
    model = sample("square.txt")
    assert model.sense == "max"
    for y in itertools.product((-1, 1), repeat=4):
        edges = [(0, 1, 3), (1, 2, -2), (2, 3, 1.5), (0, 3, 7)]
        assert objective(model, y) == pytest.approx(sum(w for i, j, w in edges if y[i] != y[j]))


def test_gset_adds_repeats_and_ignores_loops(written):
    model = read(written("multi.txt", "2 3\n1 2 1\n2 1 4\n1 1 9\n"))
    assert objective(model, [1, -1]) == 5


def test_qubo_mirrors_its_triangle(sample):
    model, q = sample("small.sparse"), np.array([[-5, 2, 0], [2, 0, -4], [0, -4, 1]])
    assert model.sense == "min"
    for y in map(np.array, itertools.product((0, 1), repeat=3)):
        assert objective(model, y) == y @ q @ y


def test_qbsolv_and_dimod_count_each_entry_once(sample):
    for name, values in (("small.qubo", (0, 1)), ("spins.coo", (-1, 1))):
        model = sample(name)
        assert model.sense == "min"
        for a, b, c in itertools.product(values, repeat=3):
            assert feasible(model, [a, b, c])
            assert objective(model, [a, b, c]) == -5 * a + c + 2 * a * b - 4 * b * c


def test_or_library_maximises_the_problem_that_is_chosen(written):
    model = read(written("bqp.txt", "2\n1 1\n1 1 9\n2 2\n1 1 3\n1 2 -4\n"), "orlib:2")
    assert (model.sense, objective(model, [1, 0]), objective(model, [1, 1])) == ("max", 3, -5)


def test_qaplib_costs_each_permutation(sample):
    model = sample("three.dat")
    a, b = np.array([[0, 1, 2], [3, 0, 4], [5, 6, 7]]), np.array([[2, 9, 0], [1, 0, 8], [4, 3, 0]])
    for p in itertools.permutations(range(3)):
        x = np.eye(3)[list(p)].ravel()
        assert feasible(model, x)
        assert objective(model, x) == sum(a[i, j] * b[p[i], p[j]] for i in range(3) for j in range(3))
    assert not feasible(model, [1, 0, 0] * 3)
    assert model["x"].shape == (3, 3)


def test_cbf_states_its_cones(sample):
    model, rng, outcomes = sample("cones.cbf"), np.random.default_rng(0), set()
    for _ in range(200):
        k, (s, t, p, q, r) = rng.integers(-1, 4), rng.uniform([-1, -1, 0, -1, 0], [3, 2, 3, 1, 3])
        point, matrix = [k, s, t, p, q, r], np.array([[p, q], [q, r]])
        assert objective(model, point) == pytest.approx(2 * k + 6 * q + 0.5)
        in_cones = k >= np.hypot(s, t) and min(s, p) >= 0 and 2 * s * p >= 1 and t <= 1
        expected = in_cones and np.linalg.eigvalsh(matrix)[0] >= 0 and k >= 1
        assert feasible(model, point) == expected
        outcomes.add(expected)
    assert (model.sense, model["x1"].kind, outcomes) == ("max", "integer", {False, True})


def test_sdpa_integers(written):
    model = read(written("a.dat-s", SAMPLES["two.dat-s"] + "*INTEGER\n*2\n"))
    assert [feasible(model, x) for x in ([1.5, 2], [1.5, 2.5])] == [True, False]


def test_boxqp_maximises_half_the_form(sample):
    model, x = sample("box.in"), np.array([0.25, 1.0])
    assert model.sense == "max"
    assert objective(model, x) == x @ [[4, -6], [-6, 2]] @ x / 2 + x @ [1, -3]
    assert not feasible(model, [0.5, 1.5])


def test_sdpa_states_the_primal(sample):
    model = sample("two.dat-s")
    assert objective(model, [1, 2]) == 10 + 40
    for x1, x2 in np.random.default_rng(0).uniform(-1, 4, (200, 2)):
        block = np.array([[5 * x2 - 3, 2 * x2], [2 * x2, 6 * x2 - 4]])
        expected = min(x1 - 1, x1 + x2 - 2, np.linalg.eigvalsh(block)[0]) >= 0
        assert feasible(model, [x1, x2]) == expected


@pytest.mark.parametrize("name", ["mixed.qplib", "mixed.lp", "mixed.mps"])
def test_one_problem_in_three_formats(sample, name):
    model = sample(name)
    assert model.sense == "max"
    for a, b, c in itertools.product((-1.5, -1, 0.5, 2, 4.5), (0, 0.5, 1, 2), (-1, 0, 1, 3, 4)):
        assert objective(model, [a, b, c]) == pytest.approx(a * a - 3 * a * c + 2 * a + b - c + 7)
        expected = -1 <= a <= 4 and b in (0, 1) and 0 <= c <= 3 and a + b + c >= 1 and a * c + b <= 2
        assert feasible(model, [a, b, c]) == expected


def test_lp_variables_keep_their_names(sample):
    assert {name: item.kind for name, item in sample("mixed.lp").variables.items()} == {
        "a": "continuous",
        "b": "binary",
        "c": "integer",
    }


def test_tiny_coefficients_are_kept(written):
    model = read(written("tiny.lp", "Minimize\n 1e-12 x + [ 2e-12 x^2 ] / 2\nst\n 1e-12 x >= 2e-12\nEnd\n"))
    assert objective(model, [3]) == pytest.approx(12e-12, abs=0)
    assert [feasible(model, [x]) for x in (1, 3)] == [False, True]


def test_semi_continuous_variables_are_zero_or_within_bounds(written):
    text = "Minimize\n obj: x\nSubject To\n c: x <= 9\nBounds\n 2 <= x <= 5\nSemi-Continuous\n x\nEnd\n"
    model = read(written("semi.lp", text))
    assert [x for x in (-1, 0, 1, 2, 5, 6) if feasible(model, [x])] == [0, 2, 5]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "3 2\n1 2 1\n", "line 2: the file ends after 1 of 2 edges"),
        ("a.txt", "3 1\n1 2 1\n2 3 1\n", "line 3: '2 3 1' comes after the last edge"),
        ("a.txt", "3 2\n1 2 1\n\n0 3 1\n", "line 4: '0 3 1' has an index that is not one of 1 to 3"),
        ("a.txt", "3 2\n1 2 1\n2 3 nan\n", "line 3: .* no finite value"),
        ("a.sparse", "2 2\n1 2 1\n2 1 1\n", "line 3: .* one triangle"),
        ("a.in", "2\n1 2\n3 4\n5 x\n", "line 4: 'x' in the matrix Q"),
        ("a.dat-s", "1\n1\n-2\n1\n1 1 1 2 1\n", "line 5: .* off the diagonal"),
        ("a.dat-s", "1\n2\n2 1\n1\n1 2 2 2 1\n", "line 5: .* outside its block"),
        ("a.dat-s", "2\n1\n2\n1 1\n1 1 1 2 1\n", "line 5: .* cut short"),
        ("a.lp", "Minimize\n obj: x\nSubject To\n c: x >= 1\n", "line 4: the file ends without End"),
        ("a.lp", "Minimize\n obj: x\nSubject To\n c: x + >= >= 1\nEnd\n", "line 4"),
        ("a.lp", "Minimize\n obj: x + y\nSOS\n s: S1:: x:1 y:2\nEnd\n", "line 3: .* section 'SOS'"),
        ("a.mps", SAMPLES["mixed.mps"].replace("b  sum", "b  sun"), "line 11.*sun"),
        ("a.mps", SAMPLES["mixed.mps"].replace("rhs  cap", "rsh  cap"), "line 17: RHS has a second set"),
        ("a.mps", SAMPLES["mixed.mps"].replace(" L  cap", " L\ncap"), "line 7: expected N, E, L or G"),
        ("a.txt", "2 2\n1 1 -1\n1 2 4\n", "could be a graph with loops .* or a QUBO"),
        ("a.txt", "1\n2\n3\n", "could be BoxQP .* or QAPLIB"),
        ("a.txt", "3 2\n1 2 1\n", "line 2: .* .read as Gset max-cut; if it is not, name its format"),
        ("a.txt", "2\n2 1\n1 2 1\n3 2\n1 2 1\n2 3 1\n", "problems 1 to 2: .* orlib:2"),
        ("a.qubo", "p qubo 0 2 2 0\n0 0 1\n0 1 1\n", "counts 2 entries on the diagonal"),
        ("a.coo", "0 0 1\n0 1 1\n", "vartype=SPIN"),
        ("a.dat-s", "1 7\n1\n1\n1\n1 1 1 1 1\n", "line 1: expected the number of variables"),
        ("a.dat-s", "1\n1\n1\n1\n1 1 1 1 1\n*INTEGER\n*2\n", "line 7: .INTEGER lists"),
        ("a.dat-s", "1\n1\n1\n1\n1 1 1 1 1\n*RANK1\n*1\n", "line 6: .*RANK1"),
        ("a.cbf", SAMPLES["cones.cbf"].replace("QR 3", "EXP 3"), "line 23: .* not 'EXP'"),
        ("a.cbf", SAMPLES["cones.cbf"] + "CHANGE\n", "'CHANGE' is not one of the keywords"),
        ("a.lp.gz", "Minimize", "cannot read"),
        ("a.xlsx", "PK", "not a workbook that can be opened"),
        ("a.txt", "", "empty"),
    ],
)
def test_faults_are_named(written, capfd, name, text, message):
    with pytest.raises(FormatError, match=message):
        read(written(name, text))
    assert capfd.readouterr() == ("", "")


def test_binary_and_missing_files_are_named(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"2 1\n1 2 \0\xff\n")
    with pytest.raises(FormatError, match="this is not text"):
        read(tmp_path / "a.txt")
    with pytest.raises(FormatError, match=r"cannot read .*b\.lp"):
        read(tmp_path / "b.lp")
    with pytest.raises(FormatError, match="format must be one of gset"):
        read(tmp_path / "a.txt", "excel")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "1000000000 1\n1 2 1\n"),
        ("a.in", "1000000000\n1\n"),
        ("a.qplib", "a\nQBN\nminimize\n1000000000\n"),
        ("a.dat-s", "1\n1\n5000000\n1\n1 1 1 1 1\n"),
        ("a.graph", "1000000000 1\n2\n1\n"),
        ("a.mtx", "%%MatrixMarket matrix coordinate pattern symmetric\n1000000000 1000000000 1\n2 1\n"),
    ],
)
def test_huge_headers_are_refused_with_an_estimate(written, name, text):
    with pytest.raises(TooLargeError, match=r"about [\d,.]+ GB"):
        read(written(name, text))


@pytest.mark.parametrize("name", SAMPLES)
def test_windows_line_ends_and_a_byte_order_mark_change_nothing(written, name):
    windows = "\ufeff" + SAMPLES[name].replace("\n", "\r\n")
    assert content(written(name, windows)) == content(written(name, SAMPLES[name]))


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize(("encoding", "suffix"), [("utf-16", ""), ("cp1252", ""), ("utf-8", ".gz")])
def test_encodings_and_gzip_change_nothing(written, tmp_path, name, encoding, suffix):
    data = SAMPLES[name].encode(encoding)
    (tmp_path / (name + suffix)).write_bytes(gzip.compress(data) if suffix else data)
    assert content(tmp_path / (name + suffix)) == content(written(name, SAMPLES[name]))


def test_a_packed_file_that_is_cut_short_is_refused(tmp_path):
    (tmp_path / "a.lp.gz").write_bytes(gzip.compress(SAMPLES["mixed.lp"].encode())[:-9])
    with pytest.raises(FormatError, match="cannot unpack"):
        read(tmp_path / "a.lp.gz")


@pytest.mark.parametrize(
    "name",
    [name for name in SAMPLES if not name.endswith((".sparse", ".dat-s", ".graph", ".lgl", ".adjlist"))],
)
def test_content_tells_the_format_without_a_suffix(written, name):
    assert identify(written("download", SAMPLES[name])).name == identify(written(name, SAMPLES[name])).name


def test_public_assignment_problems_cost_what_their_matrices_say(data_dir):
    for name in ("chr12a.dat", "nug15.dat", "tai20a.dat"):
        n, *numbers = map(int, (data_dir / "qaplib" / name).read_text().split())
        (a, b), p = np.reshape(numbers, (2, n, n)), np.random.default_rng(0).permutation(n)
        assert objective(read(data_dir / "qaplib" / name), np.eye(n)[p].ravel()) == (a * b[p][:, p]).sum()


@pytest.mark.parametrize("folder", ["biqmac", "boxqp", "gset", "qplib", "sdplib"])
def test_public_problems_load_with_their_sense(data_dir, folder):
    with (data_dir / folder / "reference.csv").open() as file:
        for row in csv.DictReader(file):
            assert read(data_dir / folder / row["file"]).sense == row["sense"]


@pytest.mark.parametrize("number", ["0031", "2967", "3385", "3562", "3814", "3815", "3852"])
def test_published_qplib_solutions_have_their_published_objectives(data_dir, number):
    model = read(data_dir / "qplib" / f"QPLIB_{number}.qplib")
    values = dict(
        map(str.split, (data_dir / "qplib" / "sol" / f"QPLIB_{number}.sol").read_text().splitlines())
    )
    published, program = float(values.pop("objvar")), model.compile()
    z = np.eye(1, program.width)[0]
    for name, value in values.items():
        z[int(name[1:]) - 1] = float(value)
    assert objective(model, z[1:]) == pytest.approx(published, rel=1e-9)
    assert program.is_feasible(program.snapped(z))
