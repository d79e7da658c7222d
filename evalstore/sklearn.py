"""Cross-validation and searches with scikit-learn, stored as one run for each candidate and fold."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evalstore.errors import EvalstoreError
from evalstore.ingest.results import IngestedRun
from evalstore.interface.results import Rows
from evalstore.interface.values import pairs
from evalstore.readers import inline
from evalstore.store import Store
from evalstore.tasks.options import checked_options
from evalstore.text.wording import listing, plural

log = logging.getLogger("evalstore")
_Split = tuple[Any, Any]
_BY_EXAMPLE = ("id", "weight", "count", "cluster", "slice", "keep", "measure")


def _rows(value: Any, index: Any, size: int) -> Any:
    """Some rows of whatever has one for each example."""
    from sklearn.utils import _safe_indexing

    if isinstance(value, Mapping):
        return {key: _rows(item, index, size) for key, item in value.items()}
    length = value.shape[0] if getattr(value, "shape", ()) else len(value) if isinstance(value, list | tuple) else None
    return _safe_indexing(value, index) if length == size else value


def _scores(model: Any, data: Any, classes: Sequence[Any], positive: Any) -> dict[str, Any]:
    """A class that the fold's training part lacked has a probability of 0."""
    if hasattr(model, "predict_proba"):
        own = dict(zip(model.classes_.tolist(), (found := model.predict_proba(data)).T, strict=True))
        return {"score": np.column_stack([own.get(it, np.zeros(len(found))) for it in classes]), "classes": classes}
    if not hasattr(model, "decision_function") or len(model.classes_) != len(classes):
        return {}
    margins = model.decision_function(data)
    if margins.ndim == 1:
        is_first = positive is not None and str(positive) == str(classes[0])
        return {"score": -margins if is_first else margins, "positive": classes[not is_first]}
    is_one_each = margins.shape[1] == len(classes) and "ovo" not in map(str, model.get_params().values())
    return {"score": margins, "classes": classes} if is_one_each else {}


def _label_set_scores(model: Any, data: Any) -> dict[str, Any]:
    found = model.predict_proba(data) if hasattr(model, "predict_proba") else None
    if isinstance(found, list):  # One matrix for each label, whose last column is for having it.
        found = np.column_stack([it[:, -1] for it in found]) if all(it.shape[1] == 2 for it in found) else None
    return {} if found is None else {"score": found}


def _fold(
    model: Any, X: Any, y: Any, split: _Split, fitting: Mapping[str, Any], positive: Any, scorer: Any
) -> tuple[dict[str, Any], Any]:
    """One fold's keywords for `ingest`, and its score by the `scorer`."""
    from sklearn.utils import get_tags

    (train, test), size = split, len(y)
    seen, unseen = _rows(X, train, size), _rows(X, test, size)
    if get_tags(model).input_tags.pairwise:
        seen, unseen = seen[:, train], unseen[:, train]
    model.fit(seen, _rows(y, train, size), **_rows(fitting, train, size))
    truth, run = _rows(y, test, size), {"id": test, "prediction": model.predict(unseen)}
    if np.ndim(y) == 2 and np.shape(y)[1] > 1:
        names = [str(it) for it in getattr(y, "columns", range(np.shape(y)[1]))]
        run |= {"task": "multi-label", "classes": names, **_label_set_scores(model, unseen)}
    else:
        run |= _scores(model, unseen, np.unique(y).tolist(), positive)
    return run | {"truth": np.asarray(truth)}, scorer and scorer(model, unseen, truth)


def _splits(cv: Any, X: Any, y: Any, groups: Any) -> list[_Split]:
    from sklearn.model_selection import check_cv

    return list(check_cv(cv, y, classifier=True).split(X, y, groups))


def _store_folds(
    store: Store,
    candidates: Sequence[tuple[Any, Mapping[str, Any]]],
    data: tuple[Any, Any, Sequence[_Split]],
    n_jobs: int | None,
    fitting: Mapping[str, Any] | None,
    options: Mapping[str, Any],
    scorer: Any = None,
) -> tuple[Rows[IngestedRun], list[Any]]:
    """Each candidate is an estimator and its parameters. Also gives each run's score by the `scorer`."""
    from sklearn.base import clone, is_classifier
    from sklearn.pipeline import Pipeline
    from sklearn.utils.parallel import Parallel, delayed

    (X, y, splits), first = data, candidates[0][0]
    if not is_classifier(first):
        raise EvalstoreError(f"{type(first).__name__} is no classifier, and evalstore scores only those.")
    checked_options(inline.as_table(options)[1])  # A mistake shows before the fitting, and not after it.
    if set(map(str, options.get("classes") or ())) == set(map(str, np.unique(y))):
        # Each fold names its scores' classes in the estimator's order, which another order must not replace.
        options = {key: value for key, value in options.items() if key != "classes"}
    jobs = [(model, tags, number, split) for model, tags in candidates for number, split in enumerate(splits)]
    done = Parallel(n_jobs=n_jobs)(
        delayed(_fold)(clone(model), X, y, split, fitting or {}, options.get("positive"), scorer)
        for model, _, _, split in jobs
    )
    name, runs = type(first[-1] if isinstance(first, Pipeline) else first).__name__, []
    for (_, parameters, number, (_, test)), (run, _) in zip(jobs, done, strict=True):
        own = {key: _rows(value, test, len(y)) for key, value in options.items() if key in _BY_EXAMPLE}
        tags = {
            **dict(pairs(options.get("tag"), "tag")),
            **{key: " ".join(str(it).split()) for key, it in parameters.items()},
        }
        runs.append({"name": name, "insist": True, **run, **options, **own, "tag": tags | {"fold": number}})
    return store.ingest_all(runs), [score for _, score in done]


def cross_validate(
    store: Store,
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
    params: Mapping[str, Any] | None = None,
    **options: Any,
) -> Rows[IngestedRun]:
    """Fit a classifier on each fold, and store its predictions for the rest as a run tagged `fold`.

    `cv`, `groups`, `n_jobs` and `params` are scikit-learn's. The `options` are those of `Store.ingest`, and those
    such as `slice` have a value for every example. The name is by default the classifier's class.
    """
    return _store_folds(
        store, [(estimator, {})], (X, y, _splits(cv, X, y, groups)), n_jobs, params, _with_clusters(options, groups)
    )[0]


def _with_clusters(options: Mapping[str, Any], groups: Any) -> Mapping[str, Any]:
    """Examples that may not be split between folds are not independent."""
    return options if groups is None else {"cluster": np.asarray(groups), **options}


def _same_splits(search: Any, X: Any, y: Any, groups: Any) -> list[_Split]:
    if not hasattr(search, "cv_results_") or "n_resources" in search.cv_results_:
        raise EvalstoreError(
            "log_search needs a fitted search that tried each candidate on all the data, such as GridSearchCV."
        )
    first, again = (_splits(search.cv, X, y, groups) for _ in range(2))
    if len(first) != search.n_splits_ or not all(
        np.array_equal(a[1], b[1]) for a, b in zip(first, again, strict=False)
    ):
        raise EvalstoreError(
            "The search's splits can't be made again. Give its cv a whole number as random_state, or a list of splits, "
            "and fit it again."
        )
    return first


def log_search(
    store: Store,
    search: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    n_jobs: int | None = None,
    params: Mapping[str, Any] | None = None,
    **options: Any,
) -> Rows[IngestedRun]:
    """Store every candidate of a fitted search as `cross_validate` does, with its parameters as tags.

    A search keeps no predictions, so each candidate is fitted again on the same splits. `X`, `y`, `groups` and `params`
    are what its `fit` was given. `n_jobs` is by default the search's.
    """
    from sklearn.base import clone

    splits, results = _same_splits(search, X, y, groups), search.cv_results_
    metric, scorer = (
        next(iter(search.scorer_.items())) if isinstance(search.scorer_, dict) else ("score", search.scorer_)
    )
    if f"mean_test_{metric}" not in results:  # One function gave several scores.
        metric, scorer = next(key for key in results if key.startswith("mean_test_")).removeprefix("mean_test_"), None
    theirs = np.column_stack([results[f"split{n}_test_{metric}"] for n in range(len(splits))])
    fitted, every = np.isfinite(theirs).all(axis=1), results["params"]
    if not fitted.all():
        failed = [str(it) for it, works in zip(every, fitted, strict=True) if not works]
        log.warning("Left out %s that failed in the search: %s.", plural(len(failed), "candidate"), listing(failed, 3))
    candidates = [
        (clone(search.estimator).set_params(**clone(it, safe=False)), it)
        for it, works in zip(every, fitted, strict=True)
        if works
    ]
    if not candidates:
        raise EvalstoreError("No candidate of the search has a score, so there is nothing to store.")
    runs, ours = _store_folds(
        store, candidates, (X, y, splits), n_jobs or search.n_jobs, params, _with_clusters(options, groups), scorer
    )
    if scorer and not params and (gap := np.abs(np.array(ours) - theirs[fitted].ravel()).max()) > 1e-9:
        log.warning(
            "A fold's score differs from the search's own by up to %.3g. Check that X, y and groups are the same, and "
            "that the estimator has a random_state.",
            gap,
        )
    return runs
