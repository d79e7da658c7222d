"""Simulated prediction files for the speed benchmarks. Each is made once, from a hash of the row's number."""

import duckdb
import numpy as np

WORDS = [
    "account",
    "address",
    "baggage",
    "billing",
    "booking",
    "delivery",
    "discount",
    "exchange",
    "feedback",
    "fraud",
    "invoice",
    "login",
    "order",
    "password",
    "payment",
    "privacy",
    "refund",
    "returns",
    "shipping",
    "warranty",
]
REGIONS = ["europe", "americas", "asia", "africa"]


def _chance(salt):
    """A number from 0 to 1 for each row `i`."""
    return f"(hash(i * 1000 + {salt}) % 10000 / 10000)"


def predictions(path, rows, *, seed=0, recall=0.8, shuffled=False):
    """A text id, truth and prediction over 20 text classes, a score and one slice. Runs share their test set."""
    if not path.exists():
        truth, guess = f"floor(20 * {_chance(0)} ** 1.5)", f"floor(20 * {_chance(100 + seed)})"
        number = f"i * 48271003 % {rows}" if shuffled else "i"
        query = f"""
            SELECT printf('ex%08d', {number}) AS id, {WORDS}[1 + {truth}::INTEGER] AS truth,
                {WORDS}[1 + if({_chance(200 + seed)} < {recall}, {truth}, {guess})::INTEGER] AS prediction,
                {_chance(1)} AS score, {REGIONS}[1 + floor(4 * {_chance(2)})::INTEGER] AS region
            FROM range({rows}) AS numbers(i)"""
        draft = path.with_name(f"draft{path.suffix}")
        duckdb.sql(f"SET enable_progress_bar = false; COPY ({query}) TO '{draft}'")
        draft.rename(path)
    return path


def many_classes(path, seed, classes=1000, each=50):
    """The shape of an ImageNet run: most mistakes go to a few neighbouring classes."""
    rng, truth = np.random.default_rng(seed), np.repeat(np.arange(classes), each)
    hard = np.random.default_rng(0).random(len(truth)) + rng.normal(0, 0.1, len(truth)) > 0.75
    prediction = (truth + hard * rng.geometric(0.15, len(truth))) % classes
    np.savetxt(path, np.c_[truth, prediction], "%d", ",", header="truth,prediction", comments="")
    return path


def tagged(path, tokens):
    """CoNLL columns in sentences of 20 tokens, with a tenth of the predicted tags redrawn."""
    rng = np.random.default_rng(0)
    tags = np.array(["O"] * 32 + [f"{prefix}-{kind}" for kind in ("PER", "LOC", "ORG", "MISC") for prefix in "BI"])
    truth = rng.choice(tags, tokens)
    prediction = np.where(rng.random(tokens) < 0.1, rng.choice(tags, tokens), truth)
    lines = (
        f"w{n % 5000} {pair[0]} {pair[1]}\n" + "\n" * (n % 20 == 19)
        for n, pair in enumerate(zip(truth, prediction, strict=True))
    )
    path.write_text("".join(lines))
    return path


def trec(run, judgements, queries=2000, items=1000):
    """No two of a query's scores tie, since tools differ in how they order those."""
    rows = (
        f"SELECT i, i // {items} AS q, i % {items} AS n, 'd' || (i * 7919 % 1000003) AS item FROM "
        f"range({queries * items}) AS t(i)"
    )
    for path, query in (
        (run, f"SELECT 'q' || q, 'Q0', item, n + 1, {items} - n, 'bm25' FROM ({rows})"),
        (judgements, f"SELECT 'q' || q, 0, item, 1 FROM ({rows}) WHERE hash(i) % (n + 2) = 0 OR n = 500"),
    ):
        duckdb.sql(f"COPY ({query}) TO '{path}' (DELIMITER ' ', HEADER false)")
    return run, judgements


def kept_columns(path, columns, rows=5000):
    """Categories and numbers in turn, which have nothing to do with the mistakes."""
    kept = (f"{_chance(10 + n)} AS c{n}" if n % 2 else f"'v' || hash(i, {n}) % {2 + n} AS c{n}" for n in range(columns))
    labels = f"hash(i) % 5 AS truth, if({_chance(1)} < 0.9, truth, 0) AS prediction"
    duckdb.sql(f"COPY (SELECT {labels}, {', '.join(kept)} FROM range({rows}) AS t(i)) TO '{path}'")
    return path
