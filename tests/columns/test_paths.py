import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers import close, refused, write


def lines(name, records):
    return write(name, "".join(json.dumps(record) + "\n" for record in records))


def reply(truth, answer, **more):
    return {"doc": {"gold": truth, **more}, "choices": [{"message": {"content": answer}}]}


REPLIES = [reply("a", "a", topic="x"), reply("b", "a", topic="x"), reply("b", "b", topic="y"), reply("a", None)]
PATHS = {"truth": "doc.gold", "prediction": "choices.0.message.content"}


@pytest.mark.parametrize("kind", ["lines", "parquet", "frame", "cells", "records"])
def test_a_path_reaches_into_json_structs_and_lists(scored, kind):
    options = {}
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(REPLIES), source := "r.parquet")
    elif kind == "cells":
        pd.DataFrame(REPLIES).map(json.dumps).to_csv(source := "r.csv", index=False)
    elif kind == "records":
        source, options = write("r.json", json.dumps({"m": 1, "out": [{"rows": REPLIES}]})), {"records": "out.0.rows"}
    else:
        source = lines("r.jsonl", REPLIES) if kind == "lines" else pd.DataFrame(REPLIES)
    result = scored(source, slice="doc.topic", show={"by": "doc.topic"}, **PATHS, **options)
    assert (result.metrics.accuracy, result.run.unanswered) == (0.5, 1)
    assert {part.value: part.metrics.accuracy for part in result.slices} == {"x": 0.5, "y": 1, "": 0}


def test_a_column_with_dots_in_its_name_wins_and_a_key_may_have_dots(scored):
    record = {"truth": "a", "out.label": "a", "out": {"label": "b", "v1.2": {"x/y~": "a"}}, "out_v1": "c"}
    source = lines("r.jsonl", [record])
    assert scored(source, prediction="out.label").metrics.accuracy == 1
    assert scored(source, prediction="Out.v1.2.x/y~").metrics.accuracy == 1


def test_a_path_counts_from_the_end_and_goes_on_into_json_that_is_text(scored):
    chats = [
        {"truth": 1, "turns": [{"text": "hi"}, {"text": '{"label": 1.0}'}]},
        {"truth": 0, "turns": [{"text": "hi"}, {"text": "again"}, {"text": '{"label": 0}'}]},
        {"truth": 0, "turns": [{"text": '{"label": 0'}]},
    ]
    result = scored(lines("r.jsonl", chats), prediction="turns.-1.text.label")
    assert (result.metrics.accuracy, result.run.unanswered) == (close(2 / 3), 1)


def test_a_path_that_only_a_late_row_has_is_found(scored):
    records = [{"truth": "a", "out": {"error": "busy"}}] * 99 + [{"truth": "a", "out": {"answers": ["a"]}}]
    assert scored(lines("r.jsonl", records), prediction="out.answers.0").metrics.accuracy == 0.01


def test_a_star_stands_for_an_object_s_keys_or_a_list_s_items(scored):
    records = [{"truth": "a", "p": {"a": 0.75, "b": 0.25}}, {"truth": "b", "p": {"b": 0.25, "a": 0.75}}]
    assert scored(lines("r.jsonl", records), score="p.*").metrics.accuracy == 0.5
    found = [{"truth": "d2", "hits": [{"doc": "d1"}, {"doc": "d2"}]}]
    assert scored(lines("r.jsonl", found), prediction="hits.*.doc", task="ranking").metrics.mrr == 0.5


def test_a_single_precision_score_in_a_struct_reaches_its_threshold(scored):
    kind = pa.struct([("p", pa.float32()), ('a "50%: FLOAT, b', pa.list_(pa.float32()))])
    table = pa.table({"truth": [1, 0], "out": pa.array([{"p": 0.7}, {"p": 0.1}], kind)})
    assert scored(table, score="out.p", threshold=0.7).metrics.accuracy == 1


def test_a_missing_column_lists_the_paths_with_a_value_each(store):
    source = lines("r.jsonl", REPLIES)
    with refused("no column 'choices.0.text'", "'choices.0.message.content' ('a')", "'doc.topic' ('x')"):
        store.ingest(source, truth="doc.gold", prediction="choices.0.text")
    with refused("looks like the truth", "'doc.gold' ('a')"):
        store.ingest(source)
    with refused("'x' and 'y', with values such as 'one' and empty"):
        store.ingest(write("r.csv", "x,y\none,\n"))


def test_records_in_each_line_and_in_the_run_alone(scored):
    batches = [{"rows": [{"id": 1, "pred": "a"}, {"id": 2, "pred": "a"}]}, {"rows": [{"id": 3, "pred": "b"}]}]
    for gold in (
        write("gold.csv", "id,truth\n1,a\n2,b\n3,b\n"),
        lines("gold.jsonl", [{"id": n, "truth": label} for n, label in enumerate("abb", 1)]),
    ):
        assert scored(lines("r.jsonl", batches), records="rows", truth_file=gold).metrics.accuracy == close(2 / 3)


def test_records_that_are_not_there_name_the_arrays_that_are(store):
    source = write("r.json", json.dumps({"model": "m", "out": {"rows": [{"truth": "a", "pred": "a"}, {"pred": "a"}]}}))
    for options in ({}, {"records": "rows"}, {"records": "out"}):
        with refused("--records", "'out.rows'"):
            store.ingest(source, **options)
    with refused("item 2 of 'out.rows'", "empty truth"):
        store.ingest(source, records="out.rows")
    with refused("line 2", "not valid JSON"):
        store.ingest(write("cut.json", '{"out":\n {"rows": [{"truth": '), records="out.rows")
    with refused("not valid JSON"):
        store.ingest(write("comma.json", '{"rows": [{"truth": "a", "pred": "a"},]}'), records="rows")
    with refused("--records is for JSON"):
        store.ingest(write("r.csv", "truth,pred\na,a\n"), records="rows")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.txt", '0\t0\t"one, he said\n1\t0\ttwo" and, so on\n'),
        ("r.csv", '0,0,"one, two"\r\n\r\n1,0,three\r\n'),
        ("r.csv", "0,0,one,\n1,0,two,\n"),
        ("r.txt", "0 0 one\n1 0 two"),
        ("r.json", '[[0, 0.0, "one"], [1, 0, "two"]]'),
    ],
)
def test_columns_names_a_file_with_no_header(scored, name, text):
    result = scored(write(name, text), columns="truth, prediction,text")
    assert (result.run.examples, result.metrics.accuracy) == (2, 0.5)


@pytest.mark.parametrize(
    ("run", "gold"),
    [
        ("a\tone\na\ttwo\n", "a\tone\nb\ttwo\n"),
        ("a\na\n", "a\tone\nb\ttwo\n"),
        ("a\tone\na\ttwo\n", "text\tlabel\none\ta\ntwo\tb\n"),
    ],
)
def test_columns_serve_whichever_of_run_and_truth_they_fit(scored, run, gold):
    result = scored(write("p.txt", run), truth_file=write("gold.txt", gold), columns=["label", "text"])
    assert (result.run.examples, result.metrics.accuracy) == (2, 0.5)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("y_true,y_pred\na,a\n", ["names its own columns"]),
        ("a,a,x\nb,a,y\n", ["2 names", "3 columns"]),
        ("a,a\nb,a\nb,a,y\n", ["line 3", "--columns has 2"]),
    ],
)
def test_columns_that_do_not_fit_are_refused(store, text, words):
    with refused(*words):
        store.ingest(write("r.csv", text), columns="truth,prediction")
