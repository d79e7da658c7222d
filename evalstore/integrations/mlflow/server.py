"""An MLflow tracking server. MLflow is an extra, and slow to import, so only this module imports it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from evalstore.errors import EvalstoreError
from evalstore.exchange.remote import without_secrets

# The tag by which an exported run is found again.
UUID_TAG = "evalstore.uuid"
PAGE = 1000


class TrackingServer:
    def __init__(self, uri: str | None) -> None:
        try:
            import mlflow
            from mlflow import entities
        except ImportError:
            raise EvalstoreError("This needs MLflow's client: pip install 'evalstore[mlflow]'") from None
        self.entities: Any = entities
        self._uri = uri or str(mlflow.get_tracking_uri())
        self.name = without_secrets(self._uri, self._uri)
        with self.asking():
            self.client: Any = mlflow.MlflowClient(self._uri)

    @contextmanager
    def asking(self) -> Iterator[None]:
        """MLflow passes on the exceptions of whatever holds its data, and they may have the URI in them."""
        try:
            yield
        except Exception as error:
            cause = " ".join(without_secrets(str(error), self._uri).split()).rstrip(".")
            raise EvalstoreError(f"MLflow at {self.name} failed: {cause or type(error).__name__}.") from None

    def runs(self, experiment_id: str) -> list[Any]:
        """An experiment's runs that aren't deleted, oldest first."""
        found, token = dict[str, Any](), None
        with self.asking():
            while True:
                page = self.client.search_runs(
                    [experiment_id], max_results=PAGE, order_by=["attributes.start_time ASC"], page_token=token
                )
                found |= {run.info.run_id: run for run in page}
                if not (token := page.token):
                    return list(found.values())
