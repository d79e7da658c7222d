import json
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalstore import EvalstoreError
from evalstore.columns import limits
from evalstore.readers.formats.json_bounds import check_pieces
from tests.helpers import refused, write

LONG = "x" * (limits.LINE_BYTES * 3)
DEEP = "[" * 40 + "]" * 40
ROWS = "truth,prediction\n" + "a,a\n" * 200


@pytest.mark.parametrize(
    ("name", "text", "options", "words"),
    [
        ("r.json", '[{"truth": "a", "prediction": "LONG"}]', {}, "8 MB"),
        ("r.json", '{"truth": ["a"], "prediction": ["LONG"]}', {}, "8 MB"),
        ("r.json", '{"rows": [{"truth": "LONG"}]}', {"records": "rows"}, "8 MB"),
        ("r.jsonl", '{"truth": "a"}\n{"truth": "LONG"}', {}, "line 2"),
        ("r.csv", ROWS + "a,LONG\n", {}, "line 202"),
        ("r.csv", ROWS + 'a,"LINES"\n', {}, "line 202"),
        ("r.json", f'{{"truth": ["a"], "prediction": ["a"], "x": [{DEEP}]}}', {}, "32 levels"),
        ("r.json", f'{{"rows": [{{"truth": "a", "x": {DEEP}}}]}}', {"records": "rows"}, "32 levels"),
    ],
    ids=range(8),
)
def test_a_value_that_is_too_long_or_deep_is_refused_in_every_layout(store, name, text, options, words):
    with refused(words):
        store.ingest(write(name, text.replace("LONG", LONG).replace("LINES", ("x" * 999 + "\n") * 20_000)), **options)


@settings(max_examples=100)
@given(st.text('\\"[]{},a', max_size=8), st.integers(31, 34), st.integers(1, 5))
def test_brackets_in_strings_are_no_nesting_wherever_a_piece_ends(text, depth, size):
    document = ("[" * 30 + json.dumps(text) + "," + "[" * (depth - 30) + json.dumps(text) + "]" * depth).encode()
    try:
        check_pieces("r", (document[start : start + size] for start in range(0, len(document), size)))
    except EvalstoreError:
        assert depth > limits.JSON_DEPTH
    else:
        assert depth <= limits.JSON_DEPTH


def workbook(strings, cells):
    """A workbook with these shared strings, and these cells as its one row."""
    openpyxl.Workbook().save("empty.xlsx")
    with zipfile.ZipFile("empty.xlsx") as empty, zipfile.ZipFile("r.xlsx", "w") as archive:
        members = {name: empty.read(name) for name in empty.namelist()}
        members["xl/sharedStrings.xml"] = f"<sst>{''.join(f'<si><t>{text}</t></si>' for text in strings)}</sst>"
        members["xl/worksheets/sheet1.xml"] = f"<worksheet><sheetData><row>{cells}</row></sheetData></worksheet>"
        for name, content in members.items():
            archive.writestr(name, content)
    return "r.xlsx"


def test_a_small_workbook_that_would_fill_memory_is_refused(store):
    with refused("a cell longer", "8 MB"):
        store.ingest(workbook([LONG], '<c t="s"><v>0</v></c>'))
    with refused("250 MB"):
        store.ingest(workbook(["x" * 10**6], '<c t="s"><v>0</v></c>' * 300))
    with refused("stray", "row 900,000"):
        store.ingest(workbook([], "<c t='n' r='J900000'><v>1</v></c>"))


@pytest.mark.slow
def test_a_wide_table_gives_up_only_columns_that_nothing_reads(scored, store):
    unused = pd.DataFrame({f"x{number}": ["1", "2"] for number in range(250)})
    frame = unused.assign(Truth=["a", "b"], p_a=[0.9, 0.8], p_b=[0.1, 0.2], meta=['{"w": 3}', '{"w": 1}'])
    frame.to_csv("r.csv", index=False), frame.to_parquet("r.parquet"), frame.to_excel("r.xlsx", index=False)
    frame.to_json("r.jsonl", orient="records", lines=True)
    for source in ("r.csv", "r.parquet", "r.xlsx", "r.jsonl", frame, pa.table(frame)):
        assert scored(source, score="p_*", weight="meta.w", slice="x200").metrics.accuracy == 0.75
    frame.loc[2, "x100"] = "3"
    frame.to_csv("r.csv", index=False)
    with refused("line 4", "empty truth"):
        store.ingest("r.csv", score="p_*")


def test_a_test_set_s_paths_are_read_again_without_being_named(store):
    def truths(topic):
        return write("gold.jsonl", json.dumps({"id": 1, "truth": "a", "meta": {"topic": topic}}))

    store.truth("gold", truths("old"), slice="meta.topic", map="a=cat")
    run = store.ingest(write("r.csv", "id,prediction\n1,A cat!\n"), test_set="gold", find_label=True)
    store.truth("gold", truths("new"), map="a=cat")
    assert [(part.value, part.metrics.accuracy) for part in store.metrics(run, by="meta.topic").slices] == [("new", 1)]
