"""Spans in other conventions, and the many forms of a row for each token."""

import json

import numpy as np
import pytest

from tests.helpers import close, refused, write

TEXT, TOKENS = "Kia Inc went to Oslo.", ["Kia", "Inc", "went", "to", "Oslo", "."]
WAYS = {
    "characters": [[0, 7, "ORG"], [16, 20, "LOC"]],
    "spaced": [[0, 8, "ORG"], [15, 20, "LOC"]],
    "inclusive characters": [[0, 6, "ORG"], [16, 19, "LOC"]],
    "tokens": [[0, 2, "ORG"], [4, 5, "LOC"]],
    "inclusive tokens": [[0, 1, "ORG"], [4, 4, "LOC"]],
    "tags": ["B-ORG", "I-ORG", "O", "O", "B-LOC", "O"],
}


def sentences(truth, prediction, **more):
    return write("p.jsonl", (json.dumps({"truth": truth, "prediction": prediction, **more}) + "\n") * 12)


@pytest.mark.long
@pytest.mark.parametrize("true", WAYS)
def test_text_and_tokens_settle_any_two_conventions(store, true):
    for way in WAYS.values():
        run = store.ingest(sentences(WAYS[true], way, text=TEXT, tokens=TOKENS), task="spans")
        assert store.metrics(run).metrics.micro_f1 == 1, way
    assert len({run.test_set for run in store.runs()}) == 1


@pytest.mark.parametrize("more", [{"tokens": TOKENS}, {"text": TEXT}, {}])
def test_characters_against_tokens_need_both(scored, more):
    with refused("characters", "tokens", "`text`"):
        scored(sentences(WAYS["tokens"], WAYS["characters"], **more), task="spans")


@pytest.mark.parametrize("side", ["truth", "prediction"])
def test_inclusive_ends_with_no_text(scored, side):
    ways = [WAYS["characters"], WAYS["inclusive characters"]]
    file = sentences(*ways[:: -1 if side == "truth" else 1])
    with refused(f"--inclusive-ends {side}"):
        scored(file, task="spans")
    assert scored(file, task="spans", inclusive_ends=side).metrics.micro_f1 == 1


@pytest.mark.parametrize("size", [len(TOKENS), len(TEXT)])
def test_a_guesser_s_spans_are_left_as_they_are(scored, size):
    rng, true = np.random.default_rng(0), WAYS["tokens" if size == len(TOKENS) else "characters"]
    guesses = [[[*map(int, sorted(rng.choice(size + 1, 2, replace=False))), "ORG"]] for _ in range(200)]
    lines = (json.dumps({"text": TEXT, "tokens": TOKENS, "truth": true, "prediction": it}) for it in guesses)
    found = scored(write("p.jsonl", "\n".join(lines)), task="spans")
    assert (found.run.warnings, found.metrics.micro_f1 < 0.1) == ((), True)


def test_sides_that_match_as_they_are_count_alike(scored):
    assert (
        scored(
            sentences(WAYS["characters"], [[0, 7, "ORG"]], text="Kia Inc. a b c d e f g h"), task="spans"
        ).run.warnings
        == ()
    )


ROWS = [("Kia", "B-ORG", "B-ORG"), ("Inc", "I-ORG", "O"), None, ("#tag", "O", "O"), ("Oslo", "B-LOC", "B-LOC")]
CONLL_U = "{n}\t{word}\t_\tX\t_\tCase=O\t0\troot\t_\tSpaceAfter=No|NER={tag}"
FORMS = {
    "comments": ("g.conll", "# a note on the file\n# id = O\n", "{word} {tag}", {}),
    "header": ("g.tsv", "TOKEN\tNE\tMISC\n", "{word}\t{tag}\tsome words", {}),
    "middle": ("g.txt", "", "{n} {word} {tag} NN", {}),
    "first": ("g.txt", "", "{tag}\t{word}", {}),
    "numbered": ("g.tsv", "", "{n}\t{word}\t{tag}\tO", {"truth": "3", "prediction": "3"}),
    "columns": ("g.tsv", "", "{word}\t{tag}\tO", {"columns": "word,label,inner"}),
    "csv": ("g.csv", "token,tag\n", '"{word}",{tag}', {}),
    "quoted": ("g.tsv", '"token"\t"tag"\n', '"{word}"\t"{tag}"', {}),
    "semicolons": ("g.csv", "token;tag\n", "{word};{tag}", {}),
    "conll-u": ("g.conllu", "# text = Plan B\n1-2\tKiaInc" + "\t_" * 8 + "\n", CONLL_U, {}),
    "plus": (
        "g.conllup",
        "# global.columns = ID FORM NE DEEP\n",
        "{n}\t{word}\t{tag}\tO",
        {"truth": "NE", "prediction": "NE"},
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("form", FORMS)
def test_forms_of_conll(store, form):
    name, head, line, options = FORMS[form]

    def file(prefix, side):
        lines = (line.format(n=n % 3 + 1, word=row[0], tag=row[side]) if row else "" for n, row in enumerate(ROWS))
        return write(prefix + name, head + "\n".join(lines) + "\n")

    run = store.ingest(file("p", 2), truth_file=file("g", 1), task="spans", **options)
    assert (run.examples, store.metrics(run).metrics.micro_f1, run.warnings) == (2, 0.5, ())
    assert store.examples(run, search="#tag Oslo").total == 1
    store.truth("t", "g" + name, task="spans", **{key: it for key, it in options.items() if key != "prediction"})
    again = store.ingest("p" + name, test_set="t", **{key: it for key, it in options.items() if key != "truth"})
    assert store.metrics(again).metrics.micro_f1 == 0.5


def test_several_columns_of_tags_need_a_name(scored):
    file = write("g.tsv", "word\touter\tinner\nKia\tB-ORG\tO\n\nin\tO\tO\n")
    with refused("'outer' and 'inner'", "--prediction"):
        scored(file, truth_file=file, task="spans")


@pytest.mark.parametrize("keys", ["1,1,2,2", "s1,,s2,"])
def test_a_table_with_a_row_for_each_token(scored, keys):
    rows = (
        f"{key},{','.join(row)},{site}"
        for key, row, site in zip(keys.split(","), filter(None, ROWS), "aabb", strict=True)
    )
    file = write("p.csv", "Sentence #,word,truth,prediction,site\n" + "\n\n".join(rows) + "\n")
    found = scored(file, task="spans", slice="site", show={"by": "site"})
    assert (found.metrics.micro_f1, [it.metrics.micro_f1 for it in found.slices]) == (0.5, [0, 1])


def test_the_rows_of_a_sentence_must_stand_together(scored):
    with refused("repeats the id '1'"):
        scored(write("p.csv", "sent_id,truth,prediction\n1,B-X,O\n2,O,O\n1,I-X,O\n"), task="spans")


def test_label_studio(scored):
    def result(*spans):
        values = [{"value": {"start": start, "end": end, "labels": [label]}} for start, end, label in spans]
        return {"result": [*values, {"type": "relation"}, {"value": {"choices": ["fine"]}}]}

    annotations = [result() | {"was_cancelled": True}, result(*WAYS["characters"])]
    task = {"data": {"text": TEXT}, "predictions": [result(WAYS["spaced"][1])]}
    file = write(
        "e.json", json.dumps([task | {"id": 1, "annotations": annotations}, task | {"id": 2, "annotations": []}])
    )
    for options in ({}, {"truth_file": file}):
        found = scored(file, task="spans", **options)
        assert (found.run.examples, found.metrics.micro_f1) == (1, close(2 / 3))


@pytest.mark.parametrize("name", ["label", "entities"])
def test_doccano(scored, name):
    def file(path, spans):
        objects = [{"id": 9, "label": label, "start_offset": start, "end_offset": end} for start, end, label in spans]
        return write(
            path, json.dumps({"id": 1, "text": TEXT, name: spans if name == "label" else objects, "Comments": []})
        )

    found = scored(file("p.jsonl", WAYS["spaced"][:1]), truth_file=file("g.jsonl", WAYS["characters"]), task="spans")
    assert found.metrics.micro_f1 == close(2 / 3)


def test_a_run_s_copy_of_the_truth_is_not_its_prediction(scored):
    truth = write("g.conll", "Kia B-ORG\n\nOslo B-LOC\n")
    with refused("'label' and 'bert'"):
        scored(write("p.tsv", "token\tlabel\tbert\nKia\tB-ORG\tO\n\nOslo\tB-LOC\tO\n"), truth_file=truth, task="spans")


def test_one_span_past_the_end_changes_no_convention(scored):
    rows = [{"text": TEXT, "tokens": TOKENS, "truth": [[1, 4, "X"]], "prediction": [[1, 3, "X"]]}] * 9
    rows += [rows[0] | {"prediction": [[1, 4, "X"], [5, 9, "X"]]}]
    found = scored(write("p.jsonl", "\n".join(map(json.dumps, rows))), task="spans")
    assert (found.metrics.micro_recall, found.run.warnings) == (0.1, ())


@pytest.mark.parametrize(
    ("name", "text", "examples", "f1"),
    [
        ("p.txt", "a B-X B-X\n# M-X O\nb E-X E-X\n", 1, 0),
        ("p.csv", "doc,sentence_id,truth,prediction\nA,1,B-X,B-X\nB,1,I-X,O\n", 2, 2 / 3),
        ("p.csv", "id,token,truth,prediction\n1,a,B-X,B-X\n2,b,O,O\n,,,\n1,c,B-X,O\n", 2, 2 / 3),
        ("p.csv", "id,sentence,truth,prediction\nS-0,a b,B-X O,B-X O\nS-1,a b,B-X O,O O\n", 2, 2 / 3),
    ],
)
def test_rows_that_could_be_taken_for_others(scored, name, text, examples, f1):
    found = scored(write(name, text), task="spans")
    assert (found.run.examples, found.metrics.micro_f1) == (examples, close(f1))


def test_other_features_of_conll_u_are_no_entities(scored):
    truth, run = (
        write(name, CONLL_U.format(n=1, word="a", tag=tag).replace("SpaceAfter=No", "CorrectForm=E-mail"))
        for name, tag in (("g.conllu", "B-X"), ("p.conllu", "O"))
    )
    assert [row.label for row in scored(run, truth_file=truth, task="spans").classes] == ["X"]


def test_a_document_s_id_may_stand_on_a_sentence_s_first_row_alone(scored):
    rows = "".join(f"d1,{n},New,B-LOC,B-LOC\n,,York,I-LOC,O\n,,is,O,O\n" for n in (1, 2))
    found = scored(write("p.csv", "doc_id,sentence_id,token,truth,prediction\n" + rows), task="spans")
    assert (found.run.examples, found.metrics.micro_f1) == (2, 0)


def test_inclusive_ends_are_shown_and_told_apart_as_exclusive_ones_are(store):
    for name, more in (("inclusive", 0), ("exclusive", 1)):
        truth = [[0, 1 + more, "ORG"], [4, 4 + more, "LOC"]]
        answers = [[truth[0], [4, 4 + more, "ORG"]], [[1, 1 + more, "ORG"], truth[1]], truth]
        rows = (json.dumps({"tokens": TOKENS, "truth": truth, "prediction": it}) for it in answers)
        run = store.ingest(write(f"{name}.jsonl", "\n".join(rows)), task="spans")
        assert store.examples(run).examples[0].truth == "Kia Inc (ORG), Oslo (LOC)"
        kinds = ("wrong type", "wrong boundary", "missed", "spurious")
        assert [store.examples(run, mistake=it).total for it in kinds] == [1, 1, 0, 0]
