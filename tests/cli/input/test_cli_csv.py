"""CSV files as people save them, literals, and label files."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from cli_support import assert_refused, assert_same, echo_model, outputs_of, port, report

TABLE = np.array([[1.5, -2, 300], [0.25, 1234.5, 6e-3]], np.float32)
CLEAN = "1.5,-2,300\n0.25,1234.5,6e-3\n"
GERMAN = "1,5;-2;300\n0,25;1234,5;6E-03\n"


def write(text, name="data.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def read(onnxrun, text, *flags, shape=("rows", "columns"), dtype=np.float32, suffix=""):
    model = echo_model(port("x", list(shape), dtype))
    return outputs_of(onnxrun, model, "-i", write(text) + suffix, *flags)[0]


def refused(onnxrun, text, *causes, shape=("rows", "columns"), dtype=np.float32, suffix=""):
    model = echo_model(port("x", list(shape), dtype))
    assert_refused(onnxrun("run", model, "-i", write(text) + suffix), "data.csv", *causes)


SAME = {
    "clean": CLEAN,
    "no last newline": CLEAN.rstrip(),
    "byte order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "header": "a,b,c\n" + CLEAN,
    "header in Windows-1252": ("Größe,b,c\n" + CLEAN).encode("cp1252"),
    "header with a newline": '"a\nin cm","b, c","say ""d"""\n' + CLEAN,
    "title": "Measurements; May\n" + CLEAN,
    "titles and header": 'Report 7,,\n"Made on 1, 2",2026,\n,,\na,b,c\n' + CLEAN,
    "empty rows": "\n,,\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "margins": "".join(f",{line},,\n" for line in CLEAN.split()),
    "padding": CLEAN.replace(",", " ,\t"),
    "quotes": '"1.5","-2","300"\n"0.25","1,234.5","6e-3"\n',
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "all at once": "\ufeffMessung, Mai;;\r\n;;\r\nA;B;C\r\n" + GERMAN.replace("\n", "\r\n;;\r\n"),
    "quoted decimal commas": '"1,5",-2,300\n"0,25","1.234,5","0,006"\n',
    "French": "1,5;\u22122;300\n0,25;1\u202f234,5;0,006\n",
    "Excel's hint": "sep=|\n" + CLEAN.replace(",", "|"),
    "NumPy": "# a b c\n1.5e+00  -2.0e+00 3.0e+02\n 2.5e-01 1.2345e+03 6.0e-03 \n",
    "pandas' index": ",a,b,c\n0,1.5,-2,300\n1,0.25,1234.5,6e-3\n",
    "pandas' numbers": ",0,1,2\n0,1.5,-2,300\n1,0.25,1234.5,6e-3\n",
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAME)
def test_every_way_of_saving_a_csv_file_gives_the_same_numbers(onnxrun, form):
    assert_same(read(onnxrun, SAME[form]), TABLE)


@pytest.mark.parametrize("name", ["DATA.CSV", "data.tsv", "data.txt", "a:b=c.csv"])
def test_any_spelling_of_the_name(onnxrun, name):
    model = echo_model(port("x", [2, 3]))
    assert_same(outputs_of(onnxrun, model, "-i", write(CLEAN, name))[0], TABLE)


@pytest.mark.parametrize(
    ("text", "cause", "word", "expected"),
    [
        ("0,1\n0.5,2\n", "numbers of the columns", "header", [[0.5, 2]]),
        ("0,1\n0.5,2\n", "numbers of the columns", "no-header", [[0, 1], [0.5, 2]]),
        ("1.234;5\n6;7\n", "fraction or thousands", "decimal-comma", [[1234, 5], [6, 7]]),
        ("1.234;5\n6;7\n", "fraction or thousands", "decimal-point", [[1.234, 5], [6, 7]]),
        ('"1,234",5\n', "fraction or thousands", "decimal-point", [[1234, 5]]),
        ("size\n1,5\n2,25\n", "one with decimal commas", "decimal-comma", [[1.5], [2.25]]),
        ("size\n1,5\n2,25\n", "one with decimal commas", "comma", [[1, 5], [2, 25]]),
        ("1,05\n2,25\n", "one with decimal commas", "decimal-comma", [[1.05], [2.25]]),
        ("1,5\n2\n", "line 2 has 1 cell", "decimal-comma", [[1.5], [2]]),
    ],
)
def test_what_could_mean_two_things_must_be_settled(onnxrun, text, cause, word, expected):
    refused(onnxrun, text, cause, f'"{word}"', "--csv")
    assert_same(read(onnxrun, text, "--csv", word), np.array(expected, np.float32))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows below its header"),
        ("1,x,3\n4,5,6\n", 'line 1, column 2: "x" is not a number'),
        ("-,-\n4,5\n", 'line 1, column 1: "-"'),
        (",1,2\n3,4,5\n", "line 1 may be data or the numbers of the columns"),
        ("1,2\n3,4,5\n6,7,8\n", "line 1 has 2 cells but line 2 has 3"),
        ("a,b\n1,2,3\n", "line 1 has 2 cells"),
        ("a,b\ncm,kg\n1,2\n3,4\n5,6\n", 'line 2, column "a": "cm"'),
        ("a,b\n1,2\n3,4\nTotal,6\n", 'line 4, "Total", is a row of totals'),
        ("mass\n#DIV/0!\n2\n3\n", 'line 2, column "mass": "#DIV/0!"'),
        ("mass\nabout 1\n2\n3\n", 'line 2, "about 1", is no number'),
        ("1,5;2.5\n", "another decimal mark"),
        ("12%,3\n", '"12%" is not a number'),
        ("0x10,3\n", "is not a number"),
        ("01.02.2026;3\n", "is not a number"),
        ("1e99,3\n", "out of range"),
        ('1,"2\n3,4\n', "line 1 opens a quote"),
        (CLEAN.encode("utf-16-le"), "UTF-16"),
        (b"PK\3\4....", "save the sheet as CSV"),
    ],
)
def test_a_fault_is_named_with_its_place(onnxrun, text, cause):
    refused(onnxrun, text, cause)


NAN = np.nan


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n1,\n,4\n", [[1, NAN], [NAN, 4]]),
        ("1,2,\n3,4,5\n", [[1, 2, NAN], [3, 4, 5]]),
        ("a\tb\tc\n\t2\t\n4\t\t6\n7\t\t\n", [[NAN, 2, NAN], [4, NAN, 6], [7, NAN, NAN]]),
        ('"","a","b"\n"1",NA,2\n"2",3,NA\n', [[NAN, 2], [3, NAN]]),
        ("NA,NA\n4,5\n", [[NAN, NAN], [4, 5]]),
        ("a;b;c\n#N/A;1,5;#NV\n<NA>;NULL;None\n", [[NAN, 1.5, NAN], [NAN] * 3]),
        (",a,b\n0,,\n1,3,4\n", [[NAN, NAN], [3, 4]]),
        ('a\n""\n1\n""\n2\n""\n', [[NAN], [1], [NAN], [2], [NAN]]),
        ('"a"\nNA\n1\n', [[NAN], [1]]),
        ("a\r\n1\r\n\r\n3\r\n\r\n", [[1], [NAN], [3]]),
        ("a\n1\n  \n3\n5\n", [[1], [3], [5]]),
        ("1\n\n\n4\n7\n", [[1], [NAN], [NAN], [4], [7]]),
        ("a\n\n1\n\n2\n\n4\n\n", [[1], [2], [4]]),
    ],
)
def test_a_missing_value_is_nan(onnxrun, text, expected):
    assert_same(read(onnxrun, text), np.array(expected, np.float32))


def test_an_integer_cannot_be_missing(onnxrun):
    refused(onnxrun, "a,b\n1,\n", 'line 2, column "b": the cell is empty', dtype=np.int64)
    refused(onnxrun, "a\n1\n\n3\n", 'line 3, column "a": the cell is empty', dtype=np.int64)
    refused(onnxrun, "a,b\nNA,2\n", 'line 2, column "a": "NA"', dtype=np.int64)


@pytest.mark.parametrize(
    ("text", "line", "kept"),
    [
        ("a\n\n1\n5\n", 2, [[NAN], [1], [5]]),
        ("a,b\n1,\n,\n3,4\n", 3, [[1, NAN], [NAN, NAN], [3, 4]]),
    ],
)
def test_an_empty_row_that_may_be_a_sample_must_be_settled(onnxrun, text, line, kept):
    refused(onnxrun, text, f"line {line} is empty", '"keep-empty"')
    kept = np.array(kept, np.float32)
    assert_same(read(onnxrun, text, "--csv", "keep-empty"), kept)
    assert_same(read(onnxrun, text, "--csv", "skip-empty"), kept[~np.isnan(kept).all(1)])


def lines(rows, form="{}"):
    return "".join(",".join(form.format(cell) for cell in row) + "\n" for row in rows)


NOISE = np.random.default_rng(0).standard_normal((50, 3))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2\n3,4\n4,6\n", "line 3 "),
        ("a\n10\n25\n30\n65\n", "line 5 "),
        (lines([*NOISE, NOISE.sum(0)]), "line 51 "),
        (lines([*NOISE, NOISE.sum(0)], "{:.2f}"), "line 51 "),
        (lines(NOISE) + lines([NOISE.sum(0)], "{:.1f}"), "line 51 "),
        (lines([*NOISE.astype("f4"), NOISE.astype("f4").sum(0)], "{:.9g}"), "line 51 "),
        ("id,a,b\n1,10.5,3\n2,20.25,9\n3,7,4\n4,37.75,16\n", "line 5 "),
        ("name,a\nx,11\ny,14\n,25\n", "line 4 "),
        ("a,b\n1.5,\n2.25,7\n,12\n3.75,19\n", "line 5 "),
        (",a,b\n0,1,2\n1,2,4\nTotal,3,6\n", 'line 4, "Total",'),
        ("A;B\nx;1,5\ny;2\n;\nSumme;3,5\n", 'line 5, "Summe",'),
        ("k,a\nx,1\ny,2\nGrand total,3\nMean,1.5\n", 'line 4, "Grand total",'),
        ("k,a\nTOTAL,3\nx,1\ny,2\n", 'line 2, "TOTAL",'),
    ],
)
def test_a_row_of_totals_is_refused(onnxrun, text, cause):
    refused(onnxrun, text, cause + ("" if cause[-1] == " " else " ") + "is a row of totals")


@pytest.mark.parametrize(
    "rows",
    [
        [[0, 0]] * 4,
        [[1], [2], [3]],
        [[100], [250], [350]],
        [[1, 10], [2, 20], [3, 30]],
        [[0, 0], [0, 1], [1, 0], [1, 1]],
        [[1.5, 2.5]] * 2,
        [[1, 2], [3, 4], [5, 6]],
        [[1, -1], [-1, 1], [0, 0]],
        [[1, 1], [1, 1], [2, 2]],
        NOISE.round(1),
    ],
)
def test_a_sample_that_resembles_totals_is_kept(onnxrun, rows):
    assert_same(read(onnxrun, lines(rows)), np.array(rows, np.float32))


def test_totals_can_be_settled_either_way(onnxrun):
    rows = np.array([[1, 2], [3, 4], [4, 6]], np.float32)
    assert_same(read(onnxrun, lines(rows), "--csv", "totals"), rows[:2])
    assert_same(read(onnxrun, lines(rows), "--csv", "no-totals"), rows)
    text = "firm,a\nShell,3\nEni,4\nTotal,20\n"
    assert read(onnxrun, text, suffix=":a").tolist() == [[3], [4], [20]]


def test_integers_are_exact_or_refused(onnxrun):
    expected = np.array([[2**63 - 1, -7, 3, 1000, 1]])
    assert_same(read(onnxrun, f"{2**63 - 1},-7,3.0,1e3,TRUE", dtype=np.int64), expected)
    refused(onnxrun, "1.5,2", "not a whole number", dtype=np.int64)
    refused(onnxrun, "1.23457E+15,2", "lost digits", dtype=np.int64)
    refused(onnxrun, f"{2**63},2", "out of range", dtype=np.int64)
    refused(onnxrun, "256,2", "out of range", dtype=np.uint8)
    refused(onnxrun, "-1,2", "out of range", dtype=np.uint64)
    refused(onnxrun, "2,1", "out of range", dtype=bool)


@pytest.mark.parametrize(
    ("text", "declared", "shape"),
    [
        ("1,2,3,4", [4], (4,)),
        ("Title\nsize\n1\n2\n3\n4", ["n"], (4,)),
        ("1\n2\n3\n4", [1, 4], (1, 4)),
        ("1,2,3,4\n5,6,7,8", ["n", 1, 2, 2], (2, 1, 2, 2)),
        ("1,2\n3,4", ["n", 2, 2, 1], (1, 2, 2, 1)),
        ("1,2\n3,4\n5,6", ["n", "time", 2], (1, 3, 2)),
        ("1", [], ()),
    ],
)
def test_a_csv_file_takes_the_rank_of_its_input(onnxrun, text, declared, shape):
    expected = np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)
    assert_same(read(onnxrun, text, shape=declared), expected)


def test_a_csv_file_is_never_turned_round_to_fit(onnxrun):
    refused(onnxrun, CLEAN, "2 rows of 3 columns cannot fill", shape=[3, 2])


def test_columns_are_chosen_by_name_or_number(onnxrun):
    text = "kind,a,b,c\n" + "".join(f"cat,{line}\n" for line in CLEAN.split())
    assert_same(read(onnxrun, text, suffix=":c,a"), TABLE[:, [2, 0]])
    assert_same(read(onnxrun, text, suffix=":2-4"), TABLE)
    refused(onnxrun, text, 'no column "knid"', 'did you mean "kind"', suffix=":knid")
    refused(onnxrun, text, 'no column "2-5"', suffix=":2-5")


def test_columns_go_to_the_inputs_of_their_names(onnxrun):
    model = echo_model(port("age", ["n", 1], np.int64), port("town", ["n"], np.str_))
    write('Town,unused,age\n"Malmö, SE",x,41\n007,y,8\n')
    age, town = outputs_of(onnxrun, model, "-i", "data.csv")
    assert (age.tolist(), town.tolist()) == ([[41], [8]], ["Malmö, SE", "007"])
    write("town,age\nMalmö,41\n".encode("cp1252"))
    assert_refused(onnxrun("run", model, "-i", "data.csv"), "not UTF-8")


def test_a_csv_file_of_text_needs_to_be_told_of_its_header(onnxrun):
    options = {"shape": ["n"], "dtype": np.str_}
    refused(onnxrun, "cat\ndog\n7\n", "may or may not be a header", **options)
    assert read(onnxrun, "cat\ndog\n", "--csv", "no-header", **options).tolist() == ["cat", "dog"]
    assert read(onnxrun, "x\ndog\n", **options).tolist() == ["dog"]


@pytest.mark.parametrize(
    ("literal", "declared", "expected"),
    [
        ("101,2023,102", ["batch", "sequence"], np.array([[101, 2023, 102]])),
        ("-1,.5,inf", [3], np.array([-1, 0.5, np.inf], np.float32)),
        ("1,2;3,4", ["n", 2], np.array([[1, 2], [3, 4]], np.int32)),
        ("[[0, 1], [3, 4]]", ["n", 2], np.array([[0, 1], [3, 4]], np.float32)),
        ("true,false", [2], np.array([True, False])),
        ("7", [], np.array(7)),
    ],
)
def test_literals(onnxrun, literal, declared, expected):
    model = echo_model(port("x", declared, expected.dtype))
    assert_same(outputs_of(onnxrun, model, "-i", f"x={literal}")[0], expected)


@pytest.mark.parametrize(
    ("literal", "cause"),
    [("1.5,2", "not a whole number"), ("1,,2", "empty"), ("1,2,3", "cannot fill")],
)
def test_a_literal_that_does_not_suit(onnxrun, literal, cause):
    model = echo_model(port("x", [1, 2], np.int64))
    assert_refused(onnxrun("run", model, "-i", f"x={literal}"), literal, cause)


NAMES = ["cat", "dog, small", 'the "eel"']


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.txt", "\ufeff" + "\r\n".join(NAMES)),
        ("LABELS.CSV", 'cat,,\r\n"dog, small",,\r\n"the ""eel""",,\r\n,,\r\n'),
        ("labels.csv", 'Animals;\n;\nid;name\n0;cat\n;\n1;dog, small\n2;"the ""eel"""\n'),
        ("labels.txt", "".join(f"{number}: {name}\n" for number, name in enumerate(NAMES))),
        ("labels.json", json.dumps(NAMES)),
        ("config.json", json.dumps({"id2label": dict(reversed(list(enumerate(NAMES))))})),
    ],
)
def test_label_files(onnxrun, name, text):
    arguments = [echo_model(port("x", [3])), "-i", "x=3,2,1", "--labels", write(text, name)]
    (places,) = report(onnxrun("run", *arguments, "--json"))["outputs"][0]["top"]
    assert [place["label"] for place in places] == NAMES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name\ncat\ndog\neel\n", '"name", a heading?'),
        ("Animals\nname\ncat\ndog\neel\n", "take out any titles"),
        ("cat\n\ndog\neel\n", "line 2 is blank"),
    ],
)
def test_labels_that_could_be_out_of_step_are_refused(onnxrun, text, cause):
    arguments = [echo_model(port("x", [3])), "-i", "x=3,2,1", "--labels", write(text)]
    assert_refused(onnxrun("run", *arguments), cause)
