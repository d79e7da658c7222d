"""Each evaluation of a Transformers `Trainer`, stored as a checkpoint."""

import logging
import re
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
from transformers import TrainerCallback

from evalstore.columns.label_checks import IGNORE_INDEX, TAG
from evalstore.errors import EvalstoreError
from evalstore.interface.values import pairs
from evalstore.readers import inline
from evalstore.store import Store
from evalstore.tasks.options import checked_options

log = logging.getLogger("evalstore")


def _of_tokens(truth: Any, given: Any, names: Any) -> dict[str, Any]:
    """Padding, special tokens and a word's later pieces have the ignored label."""
    given, real = given.argmax(-1) if given.ndim == 3 else given, truth != int(IGNORE_INDEX)
    if all(re.fullmatch(TAG, name) for name in names):
        rows = [
            [names[row[kept]].tolist() for row, kept in zip(side, real, strict=True) if kept.any()]
            for side in (truth, given)
        ]
        return {"task": "spans", "truth": rows[0], "prediction": rows[1]}
    return {"truth": names[truth[real]], "prediction": names[given[real]], "cluster": np.nonzero(real)[0]}


def keywords_for(truth: Any, given: Any, id2label: Mapping[int, str]) -> dict[str, Any]:
    """Those of `ingest`, from label ids and the logits or, where those were reduced beforehand, the predicted ids."""
    names = np.array([id2label[number] for number in range(len(id2label))])
    if len(names) < 2 or not 0 <= given.ndim - truth.ndim <= 1:
        raise EvalstoreError("The model classifies neither sequences nor tokens.")
    scores = {"score": given, "classes": names.tolist(), "logits": True}
    if truth.ndim == 2 and given.ndim == 2 and given.dtype.kind == "f":
        return {"task": "multi-label", "truth": truth.astype(int), **scores}
    if truth.ndim == 2:
        return _of_tokens(truth, given, names)
    # A data set's hidden labels are -1.
    known = {
        "truth": [names[number] if number >= 0 else None for number in truth],
        "skip_unlabelled": bool((truth < 0).any()),
    }
    return known | (scores if given.ndim == 2 else {"prediction": names[given]})


class EvalstoreCallback(TrainerCallback):  # type: ignore[misc]
    """Stores what a trainer predicts, each time that it evaluates.

        trainer.add_callback(EvalstoreCallback(store, trainer, name="bert"))

    The `options` are those of `Store.ingest`. The name is by default the run's name, or its output folder's. Another
    set of examples gets a name of its own, such as `bert/test`. A failure to store is logged, and stops nothing.
    """

    def __init__(self, store: Store, trainer: Any, **options: Any) -> None:
        checked_options(inline.as_table(options)[1])
        self.store, self.trainer, self.options = store, trainer, options
        # The data set that was loaded last, and by their ids all that were evaluated under each prefix of the metrics.
        self._dataset: Any = None
        self._seen: dict[str, dict[int, Any]] = {}
        self._is_trained = False
        trainer.get_eval_dataloader = self._noting_dataset(trainer.get_eval_dataloader)
        trainer.get_test_dataloader = self._noting_dataset(trainer.get_test_dataloader)
        loop = trainer.evaluation_loop

        # A callback is told only the metrics, and a second pass for the predictions would double the cost.
        def evaluation_loop(*given: Any, **keywords: Any) -> Any:
            output = loop(*given, **keywords | {"prediction_loss_only": False})
            if trainer.is_world_process_zero():
                try:
                    self._store(output, keywords.get("metric_key_prefix", "eval"))
                except Exception as error:  # Nothing here is worth a training run.
                    log.warning("Step %s was not stored: %s", trainer.state.global_step, error)
            return output

        trainer.evaluation_loop = evaluation_loop

    def _noting_dataset(self, get_dataloader: Callable[..., Any]) -> Callable[..., Any]:
        """A loader may hold a copy of its data set. And labels don't tell sets apart, as two may be balanced alike."""

        def noted(*given: Any, **keywords: Any) -> Any:
            dataset = next(iter([*given, *keywords.values()]), None)
            self._dataset = self.trainer.eval_dataset[dataset] if isinstance(dataset, str) else dataset
            return get_dataloader(*given, **keywords)

        return noted

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self._is_trained = False

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._is_trained = True

    def _name(self, prefix: str) -> str:
        arguments, seen = self.trainer.args, self._seen.setdefault(prefix, {})
        seen[id(self._dataset)] = self._dataset
        place = list(seen).index(id(self._dataset))
        name = self.options.get("name") or PurePath(arguments.run_name or arguments.output_dir).name
        which = "" if prefix == "eval" else prefix.removeprefix("eval_")
        return "/".join(filter(None, [name, which, str(place + 1) if place else ""]))

    def _step(self) -> int:
        """After training, the model may have been put back to its best checkpoint."""
        state = self.trainer.state
        if self._is_trained and self.trainer.args.load_best_model_at_end and state.best_model_checkpoint:
            return int(state.best_model_checkpoint.rpartition("-")[2])
        return int(state.global_step)

    def _store(self, output: Any, prefix: str) -> None:
        given, truth = (it[0] if isinstance(it, tuple) else it for it in (output.predictions, output.label_ids))
        if truth is None and prefix == "test":  # `predict` is also for examples with no labels.
            return
        if given is None or truth is None:
            raise EvalstoreError("The trainer kept no labels or no predictions, as with batch_eval_metrics.")
        arguments, name = self.trainer.args, self._name(prefix)
        tags = {
            "seed": arguments.seed,
            "learning_rate": arguments.learning_rate,
            **(self.trainer.state.trial_params or {}),
        }
        own = {"name": name, "step": self._step(), "tag": tags | dict(pairs(self.options.get("tag"), "tag"))}
        config = self.trainer.accelerator.unwrap_model(self.trainer.model).config
        # An untrained model may well look misread.
        self.store.ingest(**{"insist": True, **keywords_for(truth, given, config.id2label), **self.options, **own})
