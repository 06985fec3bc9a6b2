import re

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from format_samples import SAMPLES, content
from relaxkit import FormatError, TooLargeError

COUNTED = {
    "square.txt": "gset",
    "small.sparse": "qubo",
    "small.qubo": "qbsolv",
    "bqp.txt": "orlib",
    "three.dat": "qaplib",
    "kite.col": "dimacs",
    "box.in": "boxqp",
    "mixed.qplib": "qplib",
    "kite.graph": "metis",
}
"""Formats that count their entries, so that a lost line shows."""

OURS = {
    **COUNTED,
    "two.dat-s": "sdpa",
    "kite.edges": "edges",
    "plants.csv": "csv",
    "mixed.lp": "lp",
    "cones.cbf": "cbf",
}

scraps = st.sampled_from(["", "\n", " ", "0", "-1", "1e999", "1e300", "nan", "1.5", "9" * 30, '"', "\0", ","])
edits = st.lists(st.tuples(st.integers(0, 999), st.integers(0, 9), scraps | st.text(max_size=3)), max_size=3)


def outcome(written, name, text):
    try:
        return content(written(name, text), OURS.get(name))
    except (FormatError, TooLargeError) as error:
        return error


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(edits=edits)
@example(edits=[(0, 9999, "")])
def test_mangled_files_are_read_or_refused_on_one_line(written, name, edits):
    text = SAMPLES[name]
    for place, length, scrap in edits:
        place %= len(text) + 1
        text = text[:place] + scrap + text[place + length :]
    if isinstance(error := outcome(written, name, text), Exception):
        assert name in str(error)
        assert (
            str(error).replace(f"\n{written(name, text)}", "").isprintable()
        )  # A table has a line for each fault.
        assert name not in OURS or isinstance(error, TooLargeError) or re.search(r", line \d+: ", str(error))


@pytest.mark.parametrize("name", [*COUNTED, "mixed.lp", "mixed.mps", "kite.mtx", "kite.gml"])
def test_a_truncated_file_is_never_another_problem(written, name):
    text = SAMPLES[name]
    whole = outcome(written, name, text)
    for end in range(len(text)):
        result = outcome(written, name, text[:end])
        assert isinstance(result, FormatError) or result == whole, text[:end]


@pytest.mark.parametrize("name", COUNTED)
def test_a_lost_or_doubled_line_is_never_another_problem(written, name):
    lines = SAMPLES[name].splitlines(keepends=True)
    whole = outcome(written, name, SAMPLES[name])
    for number in range(len(lines)):
        for changed in (lines[:number] + lines[number + 1 :], lines[: number + 1] + lines[number:]):
            result = outcome(written, name, "".join(changed))
            assert isinstance(result, FormatError) or result == whole, changed


@pytest.mark.parametrize("name", [*COUNTED, "two.dat-s", "kite.mtx", "plants.svm", "mixed.mps", "cones.cbf"])
@pytest.mark.parametrize("junk", ["1x", "nan", "--1", "1.2.3"])
def test_a_spoilt_number_is_reported_at_its_line(written, name, junk):
    text = SAMPLES[name]
    for found in re.finditer(r"(?<!\S)[+-]?\d[\d.E+]*(?!\S)", text):
        error = outcome(written, name, text[: found.start()] + junk + text[found.end() :])
        assert isinstance(error, FormatError), found
        assert f"line {text.count(chr(10), 0, found.start()) + 1}: " in str(error)


@pytest.mark.parametrize(
    ("sound", "damaged"),
    [(b"'descr'", b"[1,2,3]"), (b"'shape'", b"1234567"), (b"(2, 2)", b"(2, {)"), (b"<f8", b"<,8")],
)
def test_a_damaged_numpy_header_is_refused(tmp_path, sound, damaged):
    np.save(path := tmp_path / "a.npy", np.eye(2))
    path.write_bytes(path.read_bytes().replace(sound, damaged))
    with pytest.raises(FormatError, match="not a whole NumPy file"):
        content(path)
