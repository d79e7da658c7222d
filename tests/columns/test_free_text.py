import json

import pytest

from tests.helpers import close, refused, write


def predicted(store, truths, answers, **options):
    """What each answer was read as."""
    run = store.ingest(truth=truths, prediction=answers, id=list(range(len(truths))), name="r", **options)
    store.export(run, "rows.parquet")
    return run, store.sql("select * from 'rows.parquet'")


FOUND = [
    ("positive", "Positive.", "positive"),
    ("negative", "I think it's NEGATIVE, yes: negative", "negative"),
    ("very negative", "**Very\n negative**", "very negative"),
    ("positive", "positive negative", None),
    ("positive", "very negative, or just negative", None),
    ("positive", "positively not_positive", None),
    ("positive", "_positive_", "positive"),
    ("C++", "It is C++, I'd say", "C++"),
    ("C", "plain c", "C"),
    ("D", "I'd rather not", None),
    ("été", "C'est l'hiver, pas ÉTÉ", "été"),
    ("été", "répétée", None),
    ("正面", "这是正面的", "正面"),
    ("1", "Class 1.", "1"),
    ("-1", "It is -1", "-1"),
    ("1", "about 1.5, or 10", None),
    ("1", "1.0", "1"),
    ("positive", None, None),
]


def test_labels_are_found_as_whole_words_and_the_raw_text_is_kept(store):
    truths, answers, labels = map(list, zip(*FOUND, strict=True))
    run, rows = predicted(store, truths, answers, find_label=True)
    assert [(row.raw_prediction, row.prediction) for row in rows] == list(zip(answers, labels, strict=True))
    assert run.warnings[0].startswith("6 of 17 answers could not be parsed")


def test_a_label_of_several_words_is_found_however_they_are_joined(store):
    answers = {
        "This is not spam.": "not_spam",
        "NOT-SPAM, so not_spam": "not_spam",
        "Spam": "spam",
        "non toxic": "non-toxic",
        "Non\u2011toxic": "non-toxic",
        "toxic": "toxic",
        "Off topic": "OffTopic",
        "offtopic": "OffTopic",
        "topic": "Topic",
        "\u22121": "-1",
        "1": "1",
    }
    run, rows = predicted(store, list(answers.values()), list(answers), find_label=True)
    assert ({row.raw_prediction: row.prediction for row in rows}, run.warnings) == (answers, ())


def test_a_denied_label_is_not_quietly_taken_as_the_answer(store):
    run, _ = predicted(store, ["ham", "ham", "spam"], ["ham, not spam", "It isn't a spam", "spam"], find_label=True)
    (warning,) = (warning for warning in run.warnings if warning.code == "negated_label")
    assert "read 'It isn't a spam' as 'spam'" in warning


def test_json_in_a_code_block_is_read(scored):
    answers = ['```json\n{"label": "a"}\n```', '{"label": "b"}', '\n```\n{"label": "a"}```\n']
    frame = {"truth": list("aba"), "text": answers, "reply": [{"content": answer} for answer in answers]}
    for path in ("text.label", "reply.content.label"):
        assert scored(frame, prediction=path).metrics.accuracy == 1


def test_the_last_match_is_extracted_then_mapped_then_searched(store):
    answers = ["ANSWER: B, no, ANSWER: A", "ANSWER: a dog!", "ANSWER: Z", "no idea", "no idea", "ANSWER: B"]
    run, rows = predicted(
        store,
        ["cat", "B", "dog", "cat", "cat", "A"],
        answers,
        extract="ANSWER: ([^,]*)",
        map=["A=cat", "B=dog"],
        find_label=True,
    )
    assert [row.prediction for row in rows] == ["cat", "dog", None, None, None, "dog"]
    assert [row.truth for row in rows] == ["cat", "dog", "dog", "cat", "cat", "cat"]
    assert run.warnings[0].endswith("'no idea' (2) and 'ANSWER: Z' (1).")


@pytest.mark.parametrize("pattern", [r"is (\w+)", r"[\w]*", r"(?i)(?:IS)\s(?P<label>\S+)"])
def test_a_pattern_s_words_have_accents(scored, pattern):
    assert scored(truth=["négatif"], prediction=["it is négatif"], extract=pattern).metrics.accuracy == 1


def test_a_pattern_that_cannot_run_says_why(store):
    with refused("--extract", "look ahead or behind"):
        store.ingest(truth=["a"], prediction=["a"], extract="(?<=is )a", name="r")
    with refused("--extract", "missing )"):
        store.ingest(truth=["a"], prediction=["a"], extract="(a", name="r")


def test_a_map_is_applied_once_to_any_spelling_and_to_score_columns(scored):
    result = scored(
        truth=["0", "1.0", "True", "<=5"],
        prediction=["+0", "1", "skip", "x=y"],
        map=["0=1", "1=0", "true=t", "skip=", "<=5=x=y"],
    )
    assert [row.label for row in result.classes] == ["0", "1", "t", "x=y"]
    assert (result.metrics.accuracy, result.run.unanswered) == (0.75, 1)
    source = write("r.csv", "truth,p_0,p_1\n0,.8,.2\n1,.6,.4\n")
    result = scored(source, score="p_*", map={0: "ham", 1: "spam"})
    assert [(row.label, row.recall) for row in result.classes] == [("ham", 1), ("spam", 0)]


@pytest.mark.parametrize(
    ("truth", "prediction", "words"),
    [
        (["cat", "dog"], ["It looks like a cat", "dog"], "find_label= or extract="),
        (["cat", "dog"], ["cat.", "dog"], "find_label="),
        (["cat", "dog"], ["A", "B"], "map="),
        ([-100, 1], [0, 1], "ignore_label=-100"),
    ],
)
def test_the_options_are_named_where_they_would_help(store, truth, prediction, words):
    assert words in " ".join(store.ingest(truth=truth, prediction=prediction, name="r", insist=True).warnings)


def test_the_word_a_is_not_quietly_the_label_a(store):
    run = store.ingest(truth=["A", "B"], prediction=["That is a hard one", "B"], find_label=True, name="r")
    assert [warning.code for warning in run.warnings] == ["article_as_label"]


def test_ignored_examples_are_absent_with_their_scores(scored):
    result = scored(truth=[-100.0, 1, 0, 0], score=[None, 0.9, 0.8, 0.1], ignore_label=-100)
    assert (result.run.examples, result.metrics.precision, result.run.warnings) == (3, 0.5, ())


def test_ignored_tokens_and_numbered_tags(scored, store):
    rows = [{"truth": [-100, 1, -100, 2, 0, -100], "prediction": [1, 1, 0, 2, 1, 2]}]
    source = write("r.jsonl", "\n".join(map(json.dumps, rows)))
    names = {0: "O", 1: "B-PER", 2: "I-PER"}
    result = scored(source, task="spans", map=names, ignore_label=-100)
    assert (result.metrics.micro_recall, result.metrics.micro_precision) == (1, 0.5)
    assert result.metrics.token_accuracy == close(2 / 3)
    with refused("--ignore-label=-100"):
        store.ingest(source, task="spans", map=names)


@pytest.mark.parametrize("prediction", [["B-PERSON", "B-MISC"], [[0, 1, "PERSON"], [1, 2, "MISC"]]])
def test_span_types_are_mapped_or_dropped(scored, prediction):
    result = scored(truth=[["B-PER", "O"]], prediction=[prediction], task="spans", map=["PERSON=PER", "MISC="])
    assert ([row.label for row in result.classes], result.metrics.micro_f1) == (["PER"], 1)


def test_label_sets_from_free_text(scored):
    truth, task = [["sport", "health"], ["news"], ["news"]], "multi-label"
    result = scored(truth=truth, prediction=["Sport, and health.", "sport; news", "Sorry!"], task=task, find_label=True)
    assert (result.metrics.micro_f1, result.run.unanswered) == (0.75, 1)
    answers = ["Tags: s|health|junk", "Tags: news", "Sorry"]
    result = scored(
        truth=truth, prediction=answers, task=task, extract="Tags: (.*)", map="s=sport", ignore_label="junk"
    )
    assert (result.metrics.micro_f1, result.run.unanswered) == (close(6 / 7), 1)


def test_an_ignored_label_loses_its_score_too(scored):
    result = scored(
        truth=[[1, 0, 1], [0, 1, 0]],
        score=[[0.9, 0.9, 0.1], [0.1, 0.2, 0.8]],
        classes=list("abc"),
        task="multi-label",
        ignore_label="b",
    )
    assert [(row.label, row.recall) for row in result.classes] == [("a", 1), ("c", 0)]


def test_judgements_in_words_are_mapped_to_grades(scored):
    gold = write("gold.csv", "query_id,doc_id,relevance\nq,x,no\nq,y,yes\n")
    run = write("r.csv", "query_id,doc_id,score\nq,x,2\nq,y,1\n")
    assert scored(run, truth_file=gold, task="ranking", map=["yes=1", "no=0"]).metrics.map == 0.5
