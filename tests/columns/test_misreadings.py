"""Ordinary files that could give a wrong number without a word."""

import csv
import json
import os
from datetime import datetime, timedelta, timezone

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers import close, finish, refused, start, write


def codes(run):
    return [warning.code for warning in run.warnings]


def lines(name, *records):
    return write(name, "\n".join(map(json.dumps, records)))


def test_columns_that_differ_only_in_case_are_two(scored, store):
    table = pa.table({"meta": [{"a": [1]}] * 2, "Label": ["x", "x"], "label": ["a", "b"], "prediction": ["a", "b"]})
    pq.write_table(table, "r.parquet")
    for number, order in enumerate((table.column_names, table.column_names[::-1])):
        pq.write_table(table.select(order), write(f"parts/{number}.parquet", ""))
    for source in (table, "r.parquet", pl.from_arrow(table), "parts"):
        assert scored(source, truth="label").metrics.accuracy == 1
    with refused("'Label' and 'label'"):
        store.ingest("r.parquet")
    with refused("2 columns named 'label'"):
        store.ingest("r.parquet", query="select label as truth, prediction from source")


def test_a_parquet_struct_s_field_is_not_taken_for_one_in_another_case(store):
    pq.write_table(pa.table({"doc": [{"Label": "x", "label": "a"}], "prediction": ["a"]}), "r.parquet")
    with refused("no column 'doc.label'", "'doc.label_1' ('a')"):
        store.ingest("r.parquet", truth="doc.label")


def test_a_failed_lookup_saved_to_csv_is_not_quietly_a_class(store):
    path = write("r.csv", "truth,prediction\na,a\n#N/A,a\n")
    assert codes(store.ingest(path, insist=True)) == ["missing_value_truth"]
    run = store.ingest(path, ignore_label="#N/A")
    assert (run.examples, codes(run)) == (1, [])


def test_a_measure_with_a_thousands_separator_is_not_read_as_a_decimal(store):
    header = "id;truth;prediction;ms\n"
    store.truth("gold", id=[1, 2], truth=["a", "a"])
    for first, second, options in (("1.000", "2,5", {}), ("1,000", "2", {"test_set": "gold"})):
        with refused(f"line 2, has '{first}' in 'ms', which could be"):
            store.ingest(write("r.csv", f"{header}1;a;a;{first}\n2;a;a;{second}\n"), measure="ms", **options)
    decimals = write("r.csv", header + "1;a;a;1,125\n2;a;a;2,5\n")
    for options in ({}, {"test_set": "gold"}):
        assert store.metrics(store.ingest(decimals, measure="ms", **options)).measures.ms.total == 3.625


def test_a_run_and_a_truth_file_in_different_encodings_are_warned_of(store):
    gold = write("gold.csv", "id,truth\n1,café\n2,tea\n".encode("cp1252"))
    source = write("r.csv", "id,prediction\n1,café\n2,tea\n")
    with refused("encoding", "--insist"):
        store.ingest(source, truth_file=gold, encoding="cp1252")
    run = store.ingest(source, truth_file=gold, encoding="cp1252", insist=True)
    assert codes(run) == ["labels_differ_in_encoding"]


def workbook(*rows, hidden=()):
    book = openpyxl.Workbook()
    old = book.create_sheet("old", 0)
    old.sheet_state, book.active = "hidden", 1
    for sheet, content in ((old, hidden), (book["Sheet"], rows)):
        for row in content:
            sheet.append(row)
    book.save("r.xlsx")
    return "r.xlsx"


def test_a_hidden_sheet_is_read_only_when_named(scored, store):
    hidden = [["id", "truth", "prediction"], [1, "a", "b"]]
    assert scored(workbook(["truth", "prediction"], ["a", "a"], hidden=hidden)).metrics.accuracy == 1
    assert scored("r.xlsx", sheet="old").metrics.accuracy == 0
    with refused("visible", "--sheet", "'old'"):
        store.ingest(workbook(hidden=hidden))


def test_an_error_cell_is_not_an_empty_cell(scored, store):
    rows = [["truth", "prediction", "w"], ["a", "a", 1], ["b", "a", "#DIV/0!"]]
    assert scored(workbook(*rows)).metrics.accuracy == 0.5
    with refused("row 3", "'#DIV/0!'"):
        store.ingest("r.xlsx", weight="w")
    with refused("row 4", "the error #N/A in 'truth'"):
        store.ingest(workbook(*rows, ["#N/A"] * 3))


def test_a_workbook_with_no_header(scored):
    assert scored(workbook([None, "a", "a"], [], [None, "b", "a"]), columns="truth,prediction").metrics.accuracy == 0.5


@pytest.mark.slow
def test_a_zoned_time_is_a_slice_in_utc_on_any_machine(store):
    moment = datetime(2026, 3, 1, tzinfo=timezone(timedelta(hours=2)))
    data = {"truth": ["a"], "prediction": ["a"], "at": [moment]}
    pd.DataFrame(data).to_parquet("r.parquet")
    assert finish(start("ingest", "r.parquet", "--slice", "at", env=os.environ | {"TZ": "Asia/Tokyo"}))[0] == 0
    for run in ("r", store.ingest(data, slice="at", name="lists")):
        assert [part.value for part in store.metrics(run, by="at").slices] == ["2026-02-28 22:00:00+00"]


def test_a_plus_sign_makes_no_other_label(scored):
    result = scored(truth=["+1", "-1", "+1.0", "+007"], prediction=["1", "-1", "+1", "007"])
    assert ([row.label for row in result.classes], result.metrics.accuracy) == (["-1", "+1", "+007", "007"], 0.75)


def test_trec_comments_and_fractional_grades(scored):
    """trec_eval 9.0.8 gives these for the query."""
    gold = write("q.qrels", "# query 0 doc relevance\n  # judged in 2\na 0 x#1 1.7\na 0 y 0.5\n")
    run = write("r.run", "# query Q0 doc rank score name\na Q0 y 1 3 s\na Q0 x#1 2 2 s\n")
    result = scored(run, truth_file=gold, task="ranking")
    assert (result.run.examples, result.metrics.map, codes(result.run)) == (1, 0.5, ["fractional_grades"])
    assert result.metrics.ndcg_at_10 == close(1 / np.log2(3))


def test_a_query_without_judgements_is_left_out_but_not_one_with_nothing_relevant(store):
    truths = [{"x": 1}, {}, [], {"x": 0}]
    run = store.ingest(lines("r.jsonl", *({"truth": truth, "prediction": ["x"]} for truth in truths)), task="ranking")
    assert (run.examples, store.metrics(run).metrics.map, codes(run)) == (2, 0.5, ["unjudged_queries"])
    store.export(run, "again.csv")
    assert store.ingest("again.csv", task="ranking").test_set == run.test_set


def test_a_line_with_columns_is_not_one_label(store):
    plain, tabbed = write("p.txt", "0\t\n0\n"), write("gold.txt", "0\n1\ttwo\n")
    for run, gold in ((plain, tabbed), (tabbed, plain)):
        with refused("gold.txt, line 2", "has columns", "--columns"):
            store.ingest(run, truth_file=gold)


@pytest.mark.parametrize(
    ("gold", "run"),
    [
        ("B-PER I-PER O\nO B-ORG\n\nB-ORG\n", "B-PER I-PER O\nO B-LOC\n\nO\n"),
        ("B-PER I-PER\nO B-ORG\nB-ORG O\n", "B-PER I-PER\nO B-LOC\nO O\n"),
        ("Al B-PER\nBo I-PER\n\nO O\nX B-ORG\n\nY B-ORG\n", "Al B-PER\nBo I-PER\n\nO O\nX B-LOC\n\nY O\n"),
    ],
)
def test_a_sentence_s_tags_on_each_line(scored, store, gold, run):
    files = write("p.txt", run), write("gold.txt", gold)
    result = scored(files[0], truth_file=files[1], task="spans")
    assert (result.run.examples, result.metrics.micro_f1) == (3, 0.4)
    with refused("--task spans"):
        store.ingest(files[0], truth_file=files[1], skip_unlabelled=True)


@pytest.mark.slow
def test_an_object_of_flags_is_the_labels_with_1(scored, store):
    rows = [{"truth": {"a": 1.0, "b": 0.0, "c": 0}, "pred": {"a": True}}, {"truth": {"a": 0, "b": 1}, "pred": {}}]
    pd.DataFrame(rows).to_csv("r.csv", index=False)
    pq.write_table(pa.Table.from_pylist(rows), "r.parquet")
    for source in (lines("r.jsonl", *rows), "r.csv", "r.parquet"):
        result = scored(source, task="multi-label")
        assert (result.metrics.micro_f1, result.metrics.hamming_loss) == (close(2 / 3), close(1 / 6))
    with refused("objects", "--task multi-label"):
        store.ingest("r.jsonl")
    with refused("line 1", "0 or 1", "--score"):
        store.ingest(lines("r.jsonl", {"truth": {"a": 1}, "pred": {"a": 0.7}}), task="multi-label")


def test_labels_that_are_nearly_all_unique_are_warned_of(store):
    text = "".join(f"{n % 2},sentence{n}\n" for n in range(60))
    assert codes(store.ingest(write("p.txt", text), truth_file=write("gold.txt", text))) == ["unique_labels"]


@pytest.mark.parametrize(
    ("sizes", "scores", "warned"),
    [
        ((6, 6, 6), [[0.1, 0.1, 0.8], [0.8, 0.1, 0.1], [0.1, 0.8, 0.1]], True),
        ((90, 6, 6), [[0.8, 0.1, 0.1], [0.1, 0.1, 0.8], [0.1, 0.8, 0.1]], True),
        ((90, 6, 6), [[0.8, 0.1, 0.1], [0.6, 0.3, 0.1], [0.6, 0.1, 0.3]], False),
        ((6, 6), [0.9, 0.2], True),
        ((6, 6), [0.01, 0.2], False),
    ],
)
def test_scores_that_contradict_the_predictions_but_not_a_threshold(store, sizes, scores, warned):
    labels = np.repeat(range(len(sizes)), sizes)
    run = store.ingest(truth=labels, prediction=labels, score=np.array(scores)[labels], name="r", insist=True)
    assert codes(run) == ["scores_contradict"] * warned


def test_columns_of_0_and_1_bring_no_warning(scored):
    gold, run = write("gold.csv", "a,b,c\n1,0,0\n0,1,1\n"), write("p.csv", "a,b,c\n1,0,0\n0,0,1\n")
    assert scored(run, truth_file=gold, task="multi-label").run.warnings == ()


def test_a_long_value_is_read_without_touching_the_csv_module_s_limit(scored):
    before = csv.field_size_limit(1000)
    try:
        assert scored(write("r.csv", f'truth,prediction,text\na,a,"{"x" * 200_000}"\n')).run.examples == 1
    finally:
        assert csv.field_size_limit(before) == 1000
