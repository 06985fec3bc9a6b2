import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from format_samples import SAMPLES
from relaxkit import FormatError, RelaxkitError
from relaxkit.atomic import write_atomically
from relaxkit.formats import read, read_table
from relaxkit.formats.array_tables import read_array_features
from relaxkit.formats.sheet import write_sheet

CLEAN = SAMPLES["plants.csv"]
FEATURES = [[1.5, 20], [2.25, -30], [0.5, 1400], [3, 7.5]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", " "),
        CLEAN.replace("\n", ",,\n\n,,,\n"),
        CLEAN.replace("-30,", "-30,NA"),
        CLEAN.replace("-30,", "-30, ?"),
        CLEAN.replace("-30,", "\N{MINUS SIGN}30"),
        CLEAN.replace("1400", '"1,400"'),
        CLEAN.replace("kind", " KIND").replace("7.5,fern", "7.5,Fern "),
        CLEAN.replace("id,", "specimen,"),
        CLEAN.replace("id,", ",").replace("\np", "\n"),
        "Plants of the valley\nExported,today\n\n" + CLEAN,
        "Plants of the valley,,,\n,,,\n" + CLEAN,
        EUROPEAN,
        EUROPEAN.replace("1400", "1.400"),
        "sep=;\n" + EUROPEAN,
    ],
)
@pytest.mark.parametrize("label", ["kind", None])
def test_a_table_as_people_save_it(written, text, label):
    table = read_table(written("plants.csv", text), label)
    assert table.features.tolist() == FEATURES
    assert table.feature_names == ("height", "mass")
    assert (table.labels.tolist(), table.classes) == ([0, -1, 1, 0], ("fern", "moss"))


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    values=st.lists(st.lists(st.floats(-1e12, 1e12), min_size=2, max_size=2), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    header=st.booleans(),
)
def test_numbers_come_back_exactly_or_are_called_ambiguous(written, values, delimiter, mark, quoting, header):
    text = io.StringIO()
    rows = [[*(repr(value).replace(".", mark) for value in row), "yes"] for row in values]
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([["a", "b, c", "label"]] * header + rows)
    path = written("numbers.csv", text.getvalue())
    try:
        result = read_table(path).features.tolist()
    except FormatError as error:
        result = read_table(path, decimal=mark).features.tolist() if "could be" in str(error) else error
    assert result == values


def test_without_a_header_columns_have_numbers(written):
    table = read_table(written("iris.data", "a,1.5,2\n,2.5,3\nb,0,1\na,1,1\n"), "1")
    assert (table.features[0].tolist(), table.labels.tolist(), table.header) == ([1.5, 2], [0, -1, 1, 0], [])


@pytest.mark.parametrize(
    ("text", "label"),
    [
        (",1\n,2\na,3\nb,4\n", "1"),
        ("label,400\n,1\n,2\na,3\nb,4\n", None),
        ("2024,Survey\nx,y,kind\n1,0\n2,0\n3,0,a\n4,0,b\n", "kind"),
        ("0,1,2,kind\n1,.5,0,\n2,.5,0,\n3,.5,0,a\n4,.5,0,b\n", None),
    ],
)
def test_no_row_is_taken_for_a_title_or_a_header(written, text, label):
    table = read_table(written("a.csv", text), label)
    assert (table.features[:, 0].tolist(), table.labels.tolist()) == ([1, 2, 3, 4], [-1, -1, 0, 1])


def test_minus_one_is_a_class_and_spellings_are_kept(written):
    table = read_table(written("a.csv", "x,label\n1,+1\n2,-1\n3,\n4,1.0\n5,+1\n"))
    assert (table.labels.tolist(), table.classes) == ([1, 0, -1, 1, 1], ("-1", "+1"))
    assert read_table(written("a.csv", "x,label\n1,+\n2,-\n")).classes == ("+", "-")


def test_ids_are_not_features(written):
    rows = "".join(f"{i + 1},{7 * i},{i * i},site{i % 2},a\n" for i in range(12))
    table = read_table(written("a.csv", "n,PatientID,width,site,label\n" + rows), ids=["Site"])
    assert table.feature_names == ("width",)
    assert table.rows[1] == ["2", "7", "1", "site1", "a"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1400", "heavy"), "line 4: row 3, column 'mass': 'heavy' is not a number"),
        (CLEAN.replace("1.5", "tall"), "line 2: row 1, column 'height': 'tall' is not a number"),
        (CLEAN.replace("1400", "inf"), "line 4: row 3, column 'mass'"),
        (CLEAN.replace("1400", "1,400"), "line 4: this row has 5 cells"),
        (CLEAN.replace("p2", '"p2'), "line 3: a quotation mark"),
        (CLEAN + "Total,7.25,1397.5,\n", "line 6: .* a total"),
        (CLEAN.replace("kind", "sort"), "no column is named 'kind'; the columns are 'id', 'height'"),
        (CLEAN.replace("mass", "kind"), "2 columns are named 'kind'"),
        (EUROPEAN.replace("7,5", "7.5"), "line 5: .* '7.5' is not a number with the decimal mark ','"),
        ("x;kind\n1.234;a\n999;b\n", "line 2: .* could be 1.234 or 1234"),
        ("x,y,kind\n", "no rows"),
    ],
)
def test_faults_are_named(written, text, message):
    with pytest.raises(FormatError, match=message):
        read_table(written("plants.csv", text), "kind")


def test_array_files(tmp_path, written):
    np.save(tmp_path / "a.npy", np.column_stack([FEATURES, [1, np.nan, -1, 1]]))
    np.savez(tmp_path / "a.npz", X=FEATURES, y=["moss", "", "fern", "moss"])
    for path in (tmp_path / "a.npy", tmp_path / "a.npz", written("plants.svm", SAMPLES["plants.svm"])):
        features, labels = read(path)
        assert (features.tolist(), labels.tolist()) == (FEATURES, [1, -1, 0, 1])
    assert read_table(tmp_path / "a.npy").classes == ("-1", "1")


def test_damaged_array_files(tmp_path):
    np.save(tmp_path / "gap.npy", [[1, np.inf, 0]])
    np.save(tmp_path / "pickle.npy", np.array([[{}]]))
    np.savez(tmp_path / "short.npz", X=FEATURES, y=[1, 2])
    (tmp_path / "cut.npz").write_bytes((tmp_path / "short.npz").read_bytes()[:-30])
    (tmp_path / "cut.npy").write_bytes((tmp_path / "gap.npy").read_bytes()[:-3])
    for name, message in {
        "gap.npy": "row 1, column 2",
        "pickle.npy": "pickled",
        "short.npz": "2 labels for 4 rows",
        "cut.npz": "not a whole",
        "cut.npy": "not a whole",
    }.items():
        with pytest.raises(FormatError, match=message):
            read(tmp_path / name)


def test_formulas_are_written_as_text_and_numbers_as_numbers(tmp_path):
    write_sheet(tmp_path / "a.csv", [["=1+1", "@a", " +A1", "-2+3", "-1.5e-3", "-1,5", "-", "é"]], ";")
    assert (tmp_path / "a.csv").read_text("utf-8") == "\ufeff'=1+1;'@a;' +A1;'-2+3;-1.5e-3;-1,5;-;é\n"


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_is_full(_):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "a", "old")
    monkeypatch.setattr("os.fsync", disk_is_full)
    with pytest.raises(RelaxkitError, match="No space left"):
        write_atomically(tmp_path / "a", "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_writing_keeps_links_and_permissions(tmp_path):
    (tmp_path / "a").touch(0o600)
    (tmp_path / "link").symlink_to("a")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "a").read_text() == "new"
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "beside",
    [
        {"Y": [1, 0, 0, 1], "ids": [7, 8, 9, 10]},
        {"kind": [1, 0, 0, 1], "feature_names": ["a", "b"]},
        {"y": [[1], [0], [0], [1]]},
    ],
)
def test_the_labels_are_found_among_the_vectors_of_an_archive(tmp_path, beside):
    np.savez(tmp_path / "a.npz", X=FEATURES, **beside)
    assert read_table(tmp_path / "a.npz").labels.tolist() == [1, 0, 0, 1]


def test_two_vectors_that_may_hold_the_labels_need_a_choice(tmp_path):
    np.savez(path := tmp_path / "a.npz", X=FEATURES, kind=[1, 0, 0, 1], batch=[0, 0, 1, 1])
    with pytest.raises(FormatError, match="'kind', 'batch' may hold the labels"):
        read_table(path)
    assert read_table(path, "kind").labels.tolist() == [1, 0, 0, 1]


def test_svmlight_columns_keep_their_index_in_a_file_that_leaves_out_the_first(written):
    names = list(read_table(written("old.svm", "1 0:5 1:6\n2 2:7\n")).frame)
    new = read_array_features(written("new.svm", "1 1:8 2:9\n"), "svmlight", names)
    assert new.frame.to_numpy().tolist() == [[0, 8, 9]]
