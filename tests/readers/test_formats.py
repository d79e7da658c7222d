import csv
import gzip
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from evalstore.columns import limits
from tests.helpers import close, refused, write

CLEAN = "id,truth,prediction\n1,cat,cat\n2,dog,cat\n3,dog,dog\n"
AWKWARD = ["C#", "a,b", 'say "hi"', "NA", "007", "7", "3.10", "日本", "50%", "a;b", "two\nlines", "\\N", "null", "x'y"]
LABELS = st.sampled_from(AWKWARD) | st.text(
    st.characters(categories=["L", "P"], exclude_characters="[{("), min_size=1, max_size=5
)


def workbook(name, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(name)
    return name


@pytest.mark.slow
@settings(max_examples=2)
@given(st.lists(st.tuples(LABELS, LABELS | st.none(), st.sampled_from([1.0, 0.25, 3.0])), min_size=1, max_size=12))
@example(
    [
        (label, AWKWARD[index - index % 3] if index % 5 else None, 0.5)
        for index, label in enumerate(AWKWARD)
        if label != "3.10"
    ]
)
def test_every_format_and_frame_gives_the_same_run(scored, data):
    header = ["id", "truth", "prediction", "w"]
    rows = [[number, *row] for number, row in enumerate(data)]
    columns, records = (
        dict(zip(header, map(list, zip(*rows, strict=True)), strict=True)),
        [dict(zip(header, row, strict=True)) for row in rows],
    )
    for name, delimiter in (("p.csv", ","), ("p.tsv", "\t")):
        with write(name, "").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=delimiter).writerows([header, *rows])
    pd.DataFrame(columns).to_parquet("p.parquet")
    sources = [
        "p.csv",
        "p.tsv",
        "p.parquet",
        write("p.jsonl.gz", gzip.compress("\n".join(map(json.dumps, records)).encode())),
        write("p.json", json.dumps(records, indent=1, ensure_ascii=False)),
        workbook("p.xlsx", run=[header, *rows]),
        pd.DataFrame(columns),
        pl.DataFrame(columns),
        pa.table(columns),
    ]
    expected = scored(columns, weight="w")
    for source in sources:
        found = scored(source, weight="w")
        assert (found.classes, found.confusion) == (expected.classes, expected.confusion), source
        assert (found.run.test_set, found.run.warnings) == (expected.run.test_set, expected.run.warnings), source


RESAVED = {
    "crlf and a mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "a mark before a quoted header": '\ufeff"id","truth","prediction"' + CLEAN[19:],
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "from R": '"id" "truth" "prediction"\n"1" 1 "cat" "cat"\n"2" 2 "dog" "cat"\n"3" 3 "dog" "dog"\n',
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "padded": CLEAN.replace(",", " , "),
    "title and empty rows": "Predictions;;\n;;\nID;True Label ;PRED\n1;cat;cat\n;;\n\n \n2;dog;cat\n;\n3;dog;dog\n;;\n",
    "index and a trailing comma": ",id,truth,prediction,\n5,1,cat,cat,\n3,2,dog,cat,\n4,3,dog,dog,\n",
}


@pytest.mark.long
@pytest.mark.parametrize("text", RESAVED.values(), ids=RESAVED)
def test_a_resaved_file_reads_as_the_clean_one(scored, text):
    result = scored(write("r[1].csv", text))
    assert [(cell.truth, cell.predicted, cell.count) for cell in result.confusion] == [
        ("cat", "cat", 1),
        ("dog", "cat", 1),
        ("dog", "dog", 1),
    ]
    assert result.run.warnings == ()


def test_an_array_under_the_name_of_json_lines(scored):
    assert (
        scored(write("p.jsonl", '[\n {"truth": "a", "pred": "a"},\n {"truth": "b", "pred": "a"}\n]')).run.examples == 2
    )


def test_a_path_is_no_glob(scored):
    write("r1.csv", "truth,prediction\na,b\n")
    assert scored(write("r[1].csv", "truth,prediction\na,a\n")).metrics.accuracy == 1


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("p.csv", 'Title\n\ntruth,prediction\n"a\nb",a\n\nbig,cat,cat\n', ["p.csv, line 7", "3 values", "big,cat,cat"]),
        ("p.csv", "truth,prediction\na,a\nb\n", ["line 3", "1 value"]),
        ("p.csv", 'truth,prediction\na,a\n"b,b\nc,c\n', ["line 3", "quote"]),
        ("p.csv", 'truth,prediction\n\n"a\n",a\n ,b\n', ["line 5", "--skip-unlabelled"]),
        ("p.csv", CLEAN + CLEAN, ["line 5", "repeats the header"]),
        ("p.csv", "truth,prediction\ncafé,a\n".encode("cp1252"), ["line 2", "--encoding"]),
        ("p.csv", b"truth,prediction,note\n" + b"a,a,x\n" * 5000 + b"a,a,\xe9\n", ["line 5002", "--encoding"]),
        ("p.csv", CLEAN.encode("utf-16"), ["--encoding"]),
        ("p.csv", CLEAN.encode("utf-16-le"), ["--encoding"]),
        ("p.csv", "truth,prediction\n", ["no examples"]),
        ("p.csv", "metal,guess\nsilver,silver\ngold,silver\n", ["'metal' and 'guess'"]),
        ("p.csv", '"","x"\n"1","a"\n"2","b"\n', ["columns are 'x'"]),
        ("p.csv", "", ["no examples"]),
        ("p.csv", "truth,label,prediction\na,a,a\n", ["'truth' and 'label'", "--truth"]),
        (
            "p.csv",
            "truth,prediction\n" + "a,a\n" * 200 + "a," + "x" * (limits.LINE_BYTES + 9) + "\n",
            ["line 202", "8 MB"],
        ),
        ("p.jsonl", '{"truth": "a", "prediction": "a"}\n\n{"truth": "a", \n', ["line 3", "not valid JSON"]),
        ("p.jsonl", '{"truth": "a", "prediction": "a"}\n\n{"prediction": "a"}\n', ["line 3", "empty truth"]),
        (
            "p.jsonl",
            '{"truth": "a", "prediction": "a", "x": ' + "[1," * 5000 + "1" + "]" * 5000 + "}\n",
            ["line 1", "32 levels"],
        ),
        (
            "p.json",
            '[\n{"truth": "a", "prediction": "a"},\n\n{"truth": null, "prediction": "a"}\n]',
            ["line 4", "empty truth"],
        ),
        ("p.json", '[\n{"truth": "a", "prediction": "a"},\n{"truth": "a",', ["line 3", "not valid JSON"]),
        ("p.json", '{"truth": {"0": "a"}, "prediction": ["a"]}', ["records"]),
        ("p.csv.gz", gzip.compress(CLEAN.encode())[:-9], ["can't be read"]),
        ("p.parquet", "PAR1 and no more", ["p.parquet can't be read"]),
        ("p.xlsx", "no workbook", ["p.xlsx can't be read"]),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_input_names_the_place_and_stores_nothing(store, name, content, words):
    with refused(*words):
        store.ingest(write("good.csv", CLEAN), write(name, content))
    assert not store.path.exists()


def test_another_encoding_is_read_when_named(scored):
    assert (
        scored(write("p.csv", "truth,prediction\ncafé,café\n".encode("utf-16")), encoding="utf-16").classes[0].label
        == "café"
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_byte_order_mark_is_skipped_in_a_named_encoding(scored, encoding):
    for name, text in (("p.csv", CLEAN), ("p.json", '{"truth": ["a", "b", "b"], "prediction": ["a", "a", "b"]}')):
        result = scored(write(name, f"\ufeff{text}".encode(encoding)), encoding=encoding)
        assert result.metrics.accuracy == close(2 / 3)


def test_an_unused_column_of_bytes_is_passed_over(scored):
    frame = pd.DataFrame({"image": [b"\xff\xd8", b"\x89"], "truth": ["a", "b"], "prediction": ["a", "a"]})
    frame.to_parquet("p.parquet")
    assert scored("p.parquet").metrics.accuracy == 0.5


def test_a_workbook(scored, store, monkeypatch):
    rows = [["Results"], [], [None, "ID", "Actual", "Predicted"], [None, 1, 1, 1.0], [], [None, 2, 0, True]]
    assert scored(workbook("p.xlsx", notes=[["hello"]], run=rows)).metrics.precision == 0.5
    weighed = workbook("w.xlsx", run=[["truth", "pred", "w"], ["a", "a", "1,5"], ["b", "a", 1]])
    assert scored(weighed, weight="w").metrics.accuracy == close(0.6)
    with refused("sheet 'run', row 7", "empty truth"):
        store.ingest(workbook("gap.xlsx", run=[*rows, [None, 3, None, 1]]))
    with refused("--sheet"):
        store.ingest(workbook("two.xlsx", one=rows, two=rows[:4]))
    assert store.ingest("two.xlsx", sheet="two").examples == 1
    far = openpyxl.load_workbook("p.xlsx")
    far["run"]["XFD1000000"] = 1
    far.save("far.xlsx")
    with refused("cells"):
        store.ingest("far.xlsx")
    with zipfile.ZipFile("p.xlsx") as archive:
        monkeypatch.setattr(limits, "WORKBOOK_BYTES", sum(member.file_size for member in archive.infolist()) - 1)
    with refused("unpacks"):
        store.ingest("p.xlsx")


def test_arrays_are_read_but_never_unpickled(scored, store):
    np.save("truth.npy", np.array([0, 1, 2], dtype=">i4"))
    np.save("labels.npy", np.array([0.0, 1.0, 1.0], dtype=np.float32))
    np.save("scores.npy", np.array([[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.2, 0.5, 0.3]], dtype=np.float32))
    for name in ("labels.npy", "scores.npy"):
        assert scored(name, truth_file="truth.npy").metrics.accuracy == close(2 / 3)
    np.save("objects.npy", np.array(["a", None], dtype=object))
    with refused("pickled"):
        store.ingest("objects.npy", truth_file="truth.npy")


def test_a_folder_of_parts_is_one_run_in_natural_order(scored, store):
    for number, text in (
        (10, "prediction,truth\nc,c\n"),
        (2, "truth,prediction\na,a\nb,a\n"),
        (3, "truth,prediction\n"),
    ):
        write(f"parts/region=r{number}/part-{number}.csv", text)
    write("parts/_SUCCESS", "done")
    result = scored("parts", slice="region", show={"by": "region"})
    assert [(part.value, part.metrics.accuracy) for part in result.slices] == [("r10", 1), ("r2", 0.5)]
    assert result.run.test_set == scored(truth=list("abc"), prediction=list("aac")).run.test_set
    write("parts/region=r10/part-11.csv", "truth,prediction\na,a\n,a\n")
    with refused("part-11.csv, line 3"):
        store.ingest("parts")


def test_runs_are_named_by_stem_or_by_folder(store):
    files = [write(name, CLEAN) for name in ("x/one/out.csv", "x/two/out.csv", "x/v1.2.csv")]
    assert [run.name for run in store.ingest(files)] == ["one", "two", "v1.2"]


def test_a_frame_s_mixed_column_is_not_rounded(scored):
    frame = pd.DataFrame(
        {"truth": pd.Series([1] * 3000 + ["x"], dtype=object), "prediction": pd.Categorical([1] * 3000 + [None])}
    )
    result = scored(frame)
    assert ([row.label for row in result.classes], result.run.unanswered) == (["1", "x"], 1)
