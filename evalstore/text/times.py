"""Times as users give them. Everything is kept in UTC."""

import re
from datetime import UTC, date, datetime, time, timedelta

from evalstore.errors import EvalstoreError
from evalstore.text.wording import quoted

Moment = str | date | datetime

_SECONDS = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_YEAR_FIRST = re.compile(r"^(\d{4})/(\d\d)/(\d\d)")


def now() -> datetime:
    return datetime.now(UTC)


def parse_time(value: Moment) -> datetime:
    """An ISO 8601 date or time, with slashes too, or with BigQuery's " UTC". One without a zone is UTC."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(_YEAR_FIRST.sub(r"\1-\2-\3", value.strip()).removesuffix(" UTC"))
        except ValueError:
            raise EvalstoreError(
                f"{quoted(value)} is not a time. Write it as 2026-03-01 or 2026-03-01T14:30:00+01:00."
            ) from None
    elif not isinstance(value, date):
        raise EvalstoreError(f"{quoted(value)} is not a time. Give a date, or text such as 2026-03-01.")
    if not isinstance(value, datetime):
        value = datetime.combine(value, time())
    return value.replace(tzinfo=UTC) if value.tzinfo is None else value.astimezone(UTC)


def parse_duration(value: object) -> timedelta:
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([mhdw])", str(value).strip())
    if not found:
        raise EvalstoreError(f"{quoted(value)} is not a length of time. Write it as 90m, 36h, 2d or 1w.")
    return timedelta(seconds=float(found[1]) * _SECONDS[found[2]])


def parse_since(value: Moment) -> datetime:
    """A time, or a length of time before now such as `30d`."""
    if isinstance(value, str) and value.strip()[-1:] in _SECONDS:
        return now() - parse_duration(value)
    return parse_time(value)
