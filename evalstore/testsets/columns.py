"""The columns that describe an example, which a run or its test set may have."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from evalstore.columns.options import IngestOptions
from evalstore.columns.roles import plain_name


@dataclass(frozen=True)
class ColumnUses:
    """Which column is used for what, by the names of ingest's options."""

    slice: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    weight: str | None = None
    count: str | None = None
    cluster: str | None = None

    @staticmethod
    def of(options: IngestOptions) -> "ColumnUses":
        return ColumnUses(options.slice, options.keep, options.weight, options.count, options.cluster)

    def put_in(self, options: IngestOptions) -> IngestOptions:
        return replace(
            options, slice=self.slice, keep=self.keep, weight=self.weight, count=self.count, cluster=self.cluster
        )

    @property
    def required(self) -> list[str]:
        """The columns in which every example needs a value."""
        return [name for name in (self.weight, self.count, self.cluster) if name]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.required, *self.slice, *self.keep]))

    def renamed(self, new_name: Callable[[str], str | None]) -> "ColumnUses":
        """A column whose new name is None is left out."""
        slices, kept = (tuple(filter(None, map(new_name, names))) for names in (self.slice, self.keep))
        return ColumnUses(slices, kept, *(name and new_name(name) for name in (self.weight, self.count, self.cluster)))

    def only(self, wanted: Callable[[str], object]) -> "ColumnUses":
        return self.renamed(lambda name: name if wanted(name) else None)

    def plus(self, other: "ColumnUses") -> "ColumnUses":
        """Where both have a weight, a count, a cluster or a column of one name, this one's wins."""

        def both(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
            taken = set(map(plain_name, first))
            return (*first, *(name for name in second if plain_name(name) not in taken))

        return ColumnUses(
            both(self.slice, other.slice),
            both(self.keep, other.keep),
            self.weight or other.weight,
            self.count or other.count,
            self.cluster or other.cluster,
        )
