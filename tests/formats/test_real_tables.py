import csv
import datetime
import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relaxkit import FormatError
from relaxkit.formats import read, read_features, read_graph, read_table

NAN = np.nan


def text_of(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


@pytest.fixture
def column(written):
    def column(cells, delimiter=",", **options):
        rows = [["x", "kind"], *([cell, "ab"[number % 2]] for number, cell in enumerate(cells))]
        return read_table(written("a.csv", text_of(rows, delimiter)), **options).frame["x"]

    return column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", "", "NA", "unknown", "#DIV/0!", "2"], [1.5, NAN, NAN, NAN, NAN, 2]),
        (["5%", "-2.5 %", "'-1%"], [0.05, -0.025, -0.01]),
        (["$1,234", "-$5", "($70)", "12", "$-3"], [1234, -5, -70, 12, -3]),
        (["1.234,50 €", "3,10 €"], [1234.5, 3.1]),
        (["7 kg", "8.5kg", "9"], [7, 8.5, 9]),
        (["13:15", "9:30", "1:45 PM", "12:00 am", "9.12"], [13.25, 9.5, 13.75, 0, 9.2]),
    ],
)
def test_amounts_are_numbers(column, cells, values):
    assert column(cells).to_numpy() == pytest.approx(values, nan_ok=True)


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-01", "2024-03-15"],
        ["2024/02/01 00:00", "2024-03-15T01:00:00+01:00"],
        ["01/02/2024", "15/03/2024"],
        ["2/1/24", "3/15/24"],
        ["01.02.2024", "2024-03-15"],
        ["1 Feb 2024", "March 15, 2024"],
    ],
)
def test_dates_in_any_spelling(column, cells):
    assert list(column([*cells, ""]).dropna()) == [pd.Timestamp(2024, 2, 1), pd.Timestamp(2024, 3, 15)]


def test_the_option_settles_an_ambiguous_date(column):
    assert [column(["01/02/2024"], dates=order)[0].month for order in ("dmy", "mdy")] == [2, 1]


@pytest.mark.parametrize(
    "cells",
    [["red", "blue", "red"], ["TRUE", "FALSE", "TRUE"], ["1st"] * 5 + ["2nd"], ["0", "1", "2", "3+"] * 3],
)
def test_words_are_categories(column, cells):
    assert list(column(cells)) == cells


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "line 2: .* day or the month first: give --dates"),
        (["13/02/2024", "14/02/2024", "02/15/2024"], "line 4: .* not a date with the day first"),
        (["2024-02-01", "2024-02-02", "2024-02-30"], "line 4: .* is not a date"),
        (["5%", "6%", "7"], "line 4: .* '7' is not a number in %"),
        (["$5", "$6", "€7"], r"line 4: .* is not a number in \$"),
        (["5 kg", "6 kg", "700 g"], "line 4: .* is not a number in kg"),
    ],
)
def test_what_could_be_misread_is_refused(column, cells, message):
    with pytest.raises(FormatError, match=message):
        column(cells)


def test_all_faults_come_in_one_error(written):
    rows = ["x,y,when,kind", *(f"{n}.5,{n}%,2024-01-{n + 1:02},a" for n in range(20))]
    rows[2], rows[4], rows[5] = "tall,1%,2024-01-02,a", "1,2%,2024-01-02,a,extra", "2.5,heavy,2024-13-45,b"
    with pytest.raises(FormatError) as caught:
        read_table(written("a.csv", "\n".join([*rows, "Total,,,"])), ids=["site"])
    expected = [
        "named 'site'",
        "line 3: row 2",
        "line 5: this row has 5",
        "'2024-13-45'",
        "'heavy'",
        "a total",
    ]
    lines = str(caught.value).split("\n")
    assert [part in line for part, line in zip(expected, lines, strict=True)] == [True] * 6


def test_one_table_in_five_containers(tmp_path):
    header = ["größe", "share", "when", "ripe", "site", "kind"]
    rows = [
        [n + 0.25, n / 100, datetime.date(2024, 3, 11 + n), n % 2 == 0, "éü"[n % 2], ["é", "", 7][n % 3]]
        for n in range(6)
    ]
    plain = text_of([header, *rows])
    (tmp_path / "a.csv").write_text(plain, "utf-8")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(plain.encode()))
    (tmp_path / "a.txt").write_bytes(text_of([header, *rows], "\t").encode("utf-16"))
    german = [[f"{a}".replace(".", ","), f"{b:.0%}", f"{c:%d.%m.%Y}", *rest] for a, b, c, *rest in rows]
    (tmp_path / "b.csv").write_bytes(text_of([header, *german], ";").encode("cp1252"))
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in [["Plants"], [], header, *rows]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")

    clean = read_table(tmp_path / "a.csv")
    assert [dtype.kind for dtype in clean.frame.dtypes] == list("ffMOO")
    for name in ("a.csv.gz", "a.txt", "b.csv", "a.xlsx"):
        table = read_table(tmp_path / name)
        pd.testing.assert_frame_equal(table.frame, clean.frame)
        assert (table.labels.tolist(), table.classes) == ([1, -1, 0] * 2, ("7", "é"))
    assert "'Data'" in table.notes[0]
    with pytest.raises(FormatError, match="no sheet 'May', only 'Sheet', 'Data'"):
        read_table(tmp_path / "a.xlsx", sheet="May")


def test_an_edge_list_in_a_workbook(tmp_path):
    pd.DataFrame({"from": ["a", "b"], "to": ["b", "c"], "weight": [1.5, 2]}).to_excel(
        tmp_path / "a.xlsx", index=False
    )
    assert read_graph(tmp_path / "a.xlsx").adjacency.toarray().tolist() == [
        [0, 1.5, 0],
        [1.5, 0, 2],
        [0, 2, 0],
    ]


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        *((["a", "b", *[word] * 3], {}, [0, 1, -1, -1, -1]) for word in ("-1", "Unknown", "none")),
        (["-1", "1", "0", "0", "0"], {}, [0, 1, -1, -1, -1]),
        (["1", "2", "0", "0", "0"], {}, [1, 2, 0, 0, 0]),
        (["1", "2", "0", "0", "0"], {"unlabelled": "0"}, [0, 1, -1, -1, -1]),
        (["1", "1", "-1", "-1", "-1"], {}, [1, 1, 0, 0, 0]),
        (["a", "", "none", "none", "none"], {}, [0, -1, 1, 1, 1]),
        (["a", "b", "none", "none", "none"], {"unlabelled": "NA"}, [0, 1, 2, 2, 2]),
    ],
)
def test_a_word_for_no_label(written, labels, options, expected):
    path = written("a.csv", text_of([["x", "label"], *enumerate(labels)]))
    assert read_table(path, **options).labels.tolist() == expected


@pytest.mark.parametrize("name", ["Sample Number", "n"])
@pytest.mark.parametrize("counts", [range(1, 41), [*range(1, 21)] * 2, range(1001, 1041)])
def test_a_count_of_the_rows_is_no_feature(written, name, counts):
    rows = [[n * n % 7, count, "ab"[n // 20]] for n, count in enumerate(counts)]
    assert read_table(written("a.csv", text_of([["x", name, "kind"], *rows]))).feature_names == ("x",)


@pytest.mark.parametrize("periods", [[*range(1, 13)] * 5, range(1960, 2020)])
def test_months_of_a_panel_and_years_are_features(written, periods):
    rows = [[n * n % 7, period, "ab"[n // 30]] for n, period in enumerate(periods)]
    assert read_table(written("a.csv", text_of([["x", "t", "kind"], *rows]))).feature_names == ("x", "t")


def test_a_users_own_score_is_a_feature(written):
    table = read_table(written("a.csv", "predicted,score,kind\n3.5,1,a\n4.5,7,b\n"))
    assert table.feature_names == ("predicted", "score")


def test_a_footnote_is_no_row(written):
    X, y = read(written("a.csv", "site,x,kind\nn,1,a\nn,2,b\ns,3,\n\nSource: our survey,,\n```\n"))
    assert (list(X["site"]), list(y)) == (["n", "n", "s"], [0, 1, -1])


def test_known_columns_are_found_by_name_and_keep_their_kind(written):
    path = written("a.csv", "other,Mass ,code\nx,,12\ny,,7\n")
    frame = read_features(path, {"code": "category", "mass": "number"}).frame
    assert (list(frame["code"]), list(frame["mass"].isna())) == (["12", "7"], [True, True])
    with pytest.raises(FormatError, match=r"named 'girth'.*\n.*named 'height'"):
        read_features(path, {"height": "number", "girth": "number"})


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    cents=st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=4),
    days=st.lists(st.dates(datetime.date(1900, 1, 1), datetime.date(2100, 1, 1)), min_size=4, max_size=4),
    style=st.sampled_from([("${:,.2f}", "%m/%d/%Y", "mdy"), ("{:_.2f} €", "%d/%m/%Y", "dmy")]),
)
def test_amounts_and_dates_come_back_or_are_called_ambiguous(written, cents, days, style):
    amounts = [style[0].format(amount / 100) for amount in cents]
    if style[2] == "dmy":
        amounts = [amount.replace(".", ",").replace("_", ".") for amount in amounts]
    rows = [[amount, day.strftime(style[1]), "a"] for amount, day in zip(amounts, days, strict=False)]
    path = written("a.csv", text_of([["price", "day", "kind"], *rows]))
    try:
        frame = read_table(path).frame
    except FormatError as error:
        frame = read_table(path, dates=style[2] if "--dates" in str(error) else None).frame
    assert list(frame["price"]) == [amount / 100 for amount in cents]
    assert list(frame["day"].dt.date) == days[: len(cents)]
