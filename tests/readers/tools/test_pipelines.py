"""The forms in which Transformers' pipelines answer. tests/integrations/test_transformers.py runs the real ones."""

import numpy as np
import pandas
import pytest

from tests.helpers import refused, write

TRUTH, CHANCES = ["cat", "dog", "dog"], [{"cat": 0.9, "dog": 0.1}, {"dog": 0.7, "cat": 0.3}, {"cat": 0.6, "dog": 0.4}]
LISTS = [[{"label": label, "score": np.float32(score)} for label, score in row.items()] for row in CHANCES]
ZERO_SHOT = [{"sequence": 'it\'s a "pet"', "labels": list(row), "scores": list(row.values())} for row in CHANCES]


@pytest.mark.long
@pytest.mark.parametrize("answers", [LISTS, [[row] for row in LISTS], ZERO_SHOT])
@pytest.mark.parametrize("form", ["python", "csv", "jsonl"])
def test_a_score_for_every_label(scored, answers, form):
    frame = pandas.DataFrame({"truth": TRUTH, "output": answers})
    frame.to_csv("p.csv"), frame.to_json("p.jsonl", orient="records", lines=True)
    found = scored(frame if form == "python" else f"p.{form}", prediction="output", positive="dog").metrics
    assert (found.accuracy, found.roc_auc, found.log_loss) == pytest.approx(
        (2 / 3, 1, -np.log(0.9 * 0.7 * 0.4) / 3), rel=1e-6
    )


def test_the_winner_alone_gives_a_confidence(scored):
    found = scored(truth=[*TRUTH, "cat"], prediction=[*(row[0] for row in LISTS), None])
    assert (found.metrics.accuracy, found.run.unanswered, "ece" in found.metrics) == (0.5, 1, True)
    with refused("row 2", "no label with its score"):
        scored(truth=TRUTH[:2], prediction=[LISTS[0][0], "dog"])


def test_a_file_of_answers_alone(scored):
    write("truth.txt", "\n".join(TRUTH))
    for answers in (ZERO_SHOT, [row[0] for row in LISTS]):
        pandas.DataFrame(answers).to_json("p.jsonl", orient="records", lines=True)
        assert scored("p.jsonl", truth_file="truth.txt").metrics.accuracy == pytest.approx(2 / 3)


def test_unnamed_classes_a_threshold_and_label_sets(scored):
    numbered = [
        [{"label": "LABEL_0", "score": row["cat"]}, {"label": "LABEL_1", "score": row["dog"]}] for row in CHANCES
    ]
    assert scored(truth=[0, 1, 1], prediction=numbered).metrics.recall == 0.5
    assert scored({"truth": [0, 1, 1], "prediction": numbered}, threshold=0.35).metrics.recall == 1
    found = scored(truth=[["cat"], ["cat", "dog"], ["cat"]], prediction=LISTS, task="multi-label")
    assert found.metrics.micro_recall == 3 / 4


def test_word_pieces_are_put_together(scored):
    def piece(entity, index, word, start, end):
        return {"entity": entity, "score": 0.9, "index": index, "word": word, "start": start, "end": end}

    tokens = [piece("B-PER", 1, "Wol", 0, 3), piece("B-ORG", 2, "##f", 3, 4), piece("I-PER", 3, "Lee", 5, 8)]
    tokens += [piece("B-PER", 4, "Ann", 9, 12), piece("O", 5, "and", 13, 16), piece("I-PER", 6, "Bo", 17, 19)]
    groups = [("PER", "Wol", 0, 3), ("PER", "##f Lee", 3, 8), ("LOC", "北京", 9, 11), ("LOC", "上海", 11, 13)]
    groups = [dict(zip(("entity_group", "word", "start", "end"), it, strict=True), score=0.9) for it in groups]
    truth = [[[0, 8, "PER"], [9, 12, "PER"], [17, 19, "PER"]], [[0, 8, "PER"], [9, 11, "LOC"], [11, 13, "LOC"]]]
    assert scored(truth=truth, prediction=[tokens, groups], task="spans").metrics.micro_f1 == 1


def answers_of(labels):
    return [{"label": label, "score": 0.9} for label in labels]


def test_numbered_labels_can_be_mapped_on_the_prediction_s_side(scored):
    frame = pandas.DataFrame({"truth": [0, 1] * 5, "prediction": answers_of(["LABEL_1", "LABEL_0"] * 5)})
    assert scored(frame, map_prediction={"LABEL_0": "1", "LABEL_1": "0"}).metrics.accuracy == 1


def test_a_printed_answer_keeps_its_parentheses_and_its_frame_s_index(scored):
    labels = ["Sport", "Tech (other)"] * 5
    pandas.DataFrame({"truth": labels}).to_csv("t.csv")
    pandas.DataFrame({"prediction": answers_of(labels)})[::-1].to_csv("p.csv")
    assert scored("p.csv", truth_file="t.csv", id="index").metrics.accuracy == 1
