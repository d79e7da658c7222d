import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval import metrics as seqeval
from seqeval.scheme import IOB2, IOBES, IOE2

from tests.helpers import close, refused, write

pytestmark = pytest.mark.filterwarnings("ignore")


def sentences(prefixes):
    tag = st.sampled_from(["O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in ("PER", "LOC"))])
    return st.lists(st.lists(st.tuples(tag, tag), min_size=2, max_size=8), min_size=3, max_size=12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scheme", "strict", "prefixes", "whole"),
    [(None, None, "BIES", "B"), ("iob2", IOB2, "BI", "B"), ("ioe", IOE2, "IE", "E"), ("bioes", IOBES, "BIES", "S")],
)
@given(data=st.data())
def test_spans_equal_seqeval_s(scored, scheme, strict, prefixes, whole, data):
    rows = [[(f"{whole}-PER",) * 2, ("O", "O")], *data.draw(sentences(prefixes))]
    truth, prediction = ([[pair[side] for pair in row] for row in rows] for side in (0, 1))
    lines = "\n".join("".join(f"w {true} {predicted}\n" for true, predicted in row) for row in rows)
    found = scored(write("tags.txt", lines), task="spans", scheme=scheme).metrics
    settings = {"mode": "strict", "scheme": strict} if strict else {}
    for average in ("micro", "macro"):
        for name in ("precision", "recall", "f1"):
            expected = getattr(seqeval, f"{name}_score")(truth, prediction, average=average, **settings)
            assert found[f"{average}_{name}"] == close(expected)
    assert found.token_accuracy == close(seqeval.accuracy_score(truth, prediction))


def test_iob1_begins_a_span_with_b_only_after_one_of_its_type(scored):
    truth, prediction = [["I-PER", "B-PER", "O", "I-LOC"]], [["I-PER", "B-PER", "O", "B-LOC"]]
    assert scored(truth=truth, prediction=prediction, task="spans").metrics.micro_recall == 1
    assert scored(truth=truth, prediction=prediction, task="spans", scheme="iob1").metrics.micro_recall == close(2 / 3)


@pytest.mark.slow
def test_every_form_gives_the_same_counts(scored):
    write("gold.conll", "-DOCSTART- O\n\nAda B-PER\nKing L-PER\nin O\nRome U-LOC\n\nYes O\n")
    write("run.conll", "Ada\tB-PER\r\nKing\tO\r\nin\tO\r\nRome\tB-LOC\r\n\r\n\r\nYes\tO")
    write("cells.csv", "truth,prediction\nB-PER I-PER O B-LOC,\"['B-PER', 'O', 'O', 'B-LOC']\"\nO,O\n")
    objects = [{"start": 0, "end": 1, "label": "PER"}, {"start": 3, "end": 4, "type": "LOC"}]
    results = [
        scored("run.conll", truth_file="gold.conll", task="spans"),
        scored("cells.csv", task="spans"),
        scored(truth=[[(0, 2, "PER"), (3, 4, "LOC")], []], prediction=[objects, []], task="spans"),
    ]
    for result in results:
        assert [(row.label, row.tp, row.fp, row.fn, row.tn) for row in result.classes] == [
            ("LOC", 1, 0, 0, None),
            ("PER", 0, 1, 1, None),
        ]
        assert (result.run.examples, result.metrics.macro_specificity, result.metrics.mcc) == (2, None, None)
    assert len({result.run.test_set for result in results}) == 1


def test_a_part_s_end_ends_its_sentence(scored, store):
    write("parts/a.conll", "Paris I-LOC I-LOC\n")
    write("parts/b.conll", "Rome I-LOC O\n")
    assert scored("parts", task="spans").metrics.micro_f1 == close(2 / 3)
    write("parts/c.conll", "to O O\nOslo LOC O\n")
    with refused("part c.conll, line 1", "token 2"):
        store.ingest("parts", task="spans")


@pytest.mark.slow
def test_bad_input_is_named(store):
    with refused("prediction's spans seem to count characters"):
        store.ingest(truth=[["O", "B-LOC"]], prediction=[[(7, 12, "LOC")]], task="spans", name="r")
    with refused("one tag in each row"):
        store.ingest(write("p.tsv", "token\tgold\tpred\nNew\tB-X\tB-X\nYork\tI-X\tO\n"), task="spans")
    gold = write("gold.txt", "a B-X\nb O\n\nc O\nd O\n\ne O\n")
    with refused("sentence 2", "line 4", "1 predicted tag"):
        store.ingest(write("short.txt", "a B-X\nb O\n\nc O\n\ne O\n"), truth_file=gold, task="spans")
    with refused("sentence 2", "3 predicted tags"):
        store.ingest(write("joined.txt", "a B-X\nb O\n\nc O\nd O\ne O\n"), truth_file=gold, task="spans")
    with refused("'PRON'", "prefix"):
        store.ingest(write("pos.txt", "we PRON PRON\n"), task="spans")
    with refused("'S-X'", "iob2"):
        store.ingest(truth=[["S-X"]], prediction=[["B-X"]], task="spans", scheme="iob2", name="r")
    with refused("row 1", "has the span '[3,"):
        store.ingest(truth=[[(3, 1, "X")]], prediction=[[]], task="spans", name="r")
    other = store.ingest(write("other.txt", "a B-X\nb O\n\nc O\nD O\n\ne O\n"), truth_file=gold, task="spans")
    assert "tokens differ" in other.warnings[0]
    assert "sentence 2" in other.warnings[0]


def test_the_report_tells_kinds_of_mistake_apart(store):
    lines = "a B-X B-Y\nb O O\nc B-X B-X\nd I-X O\ne O O\nf B-X O\ng O O\nh O B-X\ni B-Y B-Y\n"
    report = store.report(store.ingest(write("run.txt", lines), task="spans"), output="report.html")
    assert {found.kind: found.times for found in report.entries[0].mistakes} == {
        "wrong type": 1,
        "wrong boundary": 1,
        "missed": 1,
        "spurious": 1,
    }
    ((example,),) = next(iter(report.examples.values())).examples
    assert "".join(piece.text for piece in example.truth) == "a b c d e f g h i"
    marked = [(piece.text, piece.mistake) for piece in example.truth if piece.label]
    assert marked == [("a", "wrong type"), ("c d", "wrong boundary"), ("f", "missed"), ("i", None)]
