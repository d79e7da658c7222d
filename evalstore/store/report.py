"""The report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from evalstore.db.session import open_session
from evalstore.options.keywords import ReportKeywords
from evalstore.options.report import ReportOptions
from evalstore.options.values import RunRef, flat
from evalstore.results import Report
from evalstore.store.base import StoreBase, takes


class ReportMethods(StoreBase):
    @takes(ReportOptions)
    def report(self, *runs: RunRef | Sequence[RunRef], **options: Unpack[ReportKeywords]) -> Report:
        """Compare runs, by default the newest of each name, and write the page to `output`."""
        from evalstore.overview.report import plan
        from evalstore.reports.output import is_page, write_report

        given = ReportOptions.parse(options)
        named = [] if given.group_by or not flat(runs) else [*flat(runs), given.baseline]
        with open_session(self._memory_limit) as session:
            with self._reading(given, named, within=session):
                path = None if given.output is None else self._output(session, given.output)
                finish = plan(session, flat(runs), given, page=path is not None and is_page(path))
            result = finish()
        return result if path is None else replace(write_report(path, result), output=str(path))
