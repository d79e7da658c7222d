"""Which run is best, is the difference real, and when did it get worse?"""

from typing import TYPE_CHECKING, Any

from evalstore import results
from evalstore.errors import EvalstoreError
from evalstore.results import *  # noqa: F403

if TYPE_CHECKING:
    from evalstore.store import Store as Store

__version__ = "0.1.0"
__all__ = ["EvalstoreError", "Store", "__version__"]
__all__ += results.__all__


def __getattr__(name: str) -> Any:
    # Store brings in DuckDB and SQLAlchemy, which `evalstore --help` should not wait for.
    if name == "Store":
        from evalstore.store import Store

        return Store
    raise AttributeError(f"module 'evalstore' has no attribute {name!r}")
