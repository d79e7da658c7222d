"""A report's first screen: which one, by how much, how sure, at what price, and what to do. It uses no statistics."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from evalstore.compare.results import RunComparison, SliceDifference
from evalstore.diagnose.results import Slices
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import PER_CLASS
from evalstore.reports.content.answer import explained_by_classes, tested_parts
from evalstore.reports.content.measures import as_good
from evalstore.reports.content.pairs import PairTests
from evalstore.reports.content.sweep import value_in
from evalstore.reports.results import Decision, Entry, Tradeoff, TradeoffPoint
from evalstore.stats.inference import ALPHA
from evalstore.tasks import TASKS
from evalstore.text.wording import amount, listing, number, percent, plural, quoted

_MOST_DRAWBACKS = 3
# A measure must be so many times another's to be worth a word.
_DEARER = 1.1


class _Loss(NamedTuple):
    """A class or slice in which a run is significantly worse than `rival`."""

    where: str
    rival: str
    change: str
    size: float


def _roughly(count: float) -> str:
    return amount(float(f"{count:.2g}"))


def _finds(entry: Entry) -> tuple[float, float, float] | None:
    """The hits, misses and false alarms in the class that the metric is about. Folds' are added up."""
    folds = len({member.fold for member in entry.group.members}) if entry.group else 1
    tp, fn, fp = (
        entry.mean_of(lambda it, name=name: next((row[name] for row in it.classes if row.label == entry.focus), None))  # type: ignore[misc]
        for name in ("tp", "fn", "fp")
    )
    return None if tp is None or fn is None or fp is None else (round(tp * folds), round(fn * folds), round(fp * folds))


def _accuracy(entry: Entry) -> float | None:
    return entry.mean_of(lambda it: it.metrics.get("accuracy")) if TASKS[entry.run.task].has_confusion else None


def _more_mistakes(entry: Entry, rival: Entry, part: SliceDifference) -> int:
    """0 where they can't be counted, as in a slice that only one of the runs has."""
    own, other = (value_in(part, "accuracy")(who.metrics) for who in (entry, rival))
    is_counted = _accuracy(entry) is not None and not entry.run.pending
    return round((other - own) * part.examples) if is_counted and own is not None and other is not None else 0


def _certainty(test: RunComparison) -> str:
    if (p_value := test.p_adjusted) is None:
        return "Not known, since the gap can't be tested."
    if p_value > 0.4:
        return "Not sure. Between equally good models, luck often gives a gap like this."
    how = "Very sure" if p_value < 0.005 else "Fairly sure" if p_value < ALPHA else "Not sure"
    often = "less than 1 time in 1,000" if p_value < 0.001 else f"about 1 time in {amount(round(1 / p_value))}"
    return f"{how}. Between equally good models, luck gives a gap like this {often}."


@dataclass(frozen=True)
class Contest:
    """`entries` are best first. `incumbent` is the baseline, if the user named one."""

    entries: Sequence[Entry]
    tests: PairTests
    spec: MetricSpec
    incumbent: Entry | None
    discoveries: Sequence[Slices]
    tradeoffs: Sequence[Tradeoff]
    margin: float
    is_margin_given: bool
    is_weighted: bool

    def test(self, entry: Entry, against: Entry) -> RunComparison:
        return self.tests[against.run.id, entry.run.id]

    def units(self, count: float) -> str:
        return plural(count, TASKS[self.entries[0].run.task].unit)

    def _in_examples(self, entry: Entry, rival: Entry) -> tuple[str, float]:
        """With a number whose sign says which of the two that favours."""
        test, run, spec = self.test(entry, rival), entry.run, self.spec
        size = run.examples if test.paired else (test.shared or 0) - (test.changed_truths or 0)
        if spec.costs is not None and test.delta is not None:
            saved = f"{_roughly(abs(test.delta) * 1000)} {'less' if test.delta < 0 else 'more'}"
            return f"On every {self.units(1000)}, its mistakes cost {saved} than those of {rival.name}.", 0
        if test.paired and (own := _finds(entry)) and (other := _finds(rival)):
            found = f"finds {amount(own[0])} of the {amount(own[0] + own[1])} that are {quoted(entry.focus)}"
            return (
                f"{entry.name} {found}, with {plural(own[2], 'false alarm')}. {rival.name} finds {amount(other[0])}, "
                f"with {amount(other[2])}."
            ), 0
        is_counted = test.improved is not None and test.worsened is not None and not run.pending
        first, second = _accuracy(entry), _accuracy(rival)
        if first is not None and second is not None and (entry.group or not is_counted) and not spec.measure:
            right = f"{entry.name} gets {amount(round(first * 1000))} right"
            return (
                f"Of every {self.units(1000)}, {right}, and {rival.name} gets {amount(round(second * 1000))}.",
                first - second,
            )
        if not is_counted:
            return "", 0
        better, worse = test.improved or 0, test.worsened or 0
        who = f"A typical run of {entry.name}" if entry.group else entry.name
        if first is not None and (better, worse) == (test.fixed, test.broken) and better != worse:
            net = f"{amount(abs(better - worse))} {'more' if better > worse else 'fewer'} of the {self.units(size)}"
            return (
                f"{who} gets {net} right than {rival.name}: it fixes {better:,} and breaks {worse:,}.",
                better - worse,
            )
        words = f"{who} does better than {rival.name} on {better:,} of the {self.units(size)}, and worse on {worse:,}."
        return words, better - worse

    def size(self, entry: Entry, rival: Entry) -> str:
        (words, net), test, spec = self._in_examples(entry, rival), self.test(entry, rival), self.spec
        if test.value is None or test.baseline_value is None:
            return f"{words} In {spec.title}, they differ by {number(abs(test.delta or 0), 3)}.".strip()
        values = f"{number(test.value)} against {number(test.baseline_value)}"
        if net < 0 and not spec.is_worse(test.delta or 0):
            how = ", which counts a rare class as much as a common one" if spec.mean_of_classes else ""
            return f"{words} It is ahead all the same in {spec.title}{how}: {values}."
        return f"{words} In {spec.title}, that is {values}." if words else f"The {spec.title} is {values}."

    def _losses_to(self, entry: Entry, rival: Entry, alpha: float) -> Iterator[_Loss]:
        test, spec = self.test(entry, rival), self.spec

        def loss(where: str, title: str, before: float | None, after: float | None) -> _Loss:
            size = abs((after or 0) - (before or 0))
            digits = 2 if size >= 0.05 else 3
            return _Loss(where, rival.name, f"{title} {number(after, digits)} against {number(before, digits)}", size)

        for part in test.slices:
            if part.verdict == "worse" and (part.p_adjusted or 0) <= alpha:
                where = f"where {part.by} is {quoted(part.value)}"
                more = _more_mistakes(entry, rival, part) if test.paired and not self.is_weighted else 0
                size = f"{plural(more, 'more mistake')} in " * (more > 0) + self.units(part.examples)
                yield loss(where, f"{size}, {spec.title}", part.baseline_value, part.run_value)
        for row in test.classes if explained_by_classes(spec) and test.classes[1:] else ():
            if row.verdict == "worse" and (row.p_adjusted or 0) <= alpha:
                yield loss(
                    f"on the class {quoted(row.label)}", PER_CLASS[row.metric].title, row.baseline_value, row.value
                )
        for search in self.discoveries:
            is_theirs = search.baseline and (search.baseline.id, search.run.id) == (rival.run.id, entry.run.id)
            for found in search.slices if is_theirs else ():
                if all(end is not None and spec.is_worse(end) for end in (found.low, found.high)):
                    where = "where " + " and ".join(f"{by} is {quoted(value)}" for by, value in found.where.items())
                    yield loss(where, f"{self.units(found.examples)}, {spec.title}", found.baseline_value, found.value)

    def losses(self, entry: Entry, rival: Entry, *, to_any: bool = True) -> list[_Loss]:
        """Largest first. Among many other runs, one would be better somewhere by chance, which is allowed for."""
        others = [it for it in self.entries if to_any and (it.run.id, entry.run.id) in self.tests]
        found: dict[str, _Loss] = {}
        for other in (rival, *others):
            alpha = ALPHA if other is rival or other is self.incumbent else ALPHA / len(others)
            for loss in self._losses_to(entry, other, alpha):
                found.setdefault(loss.where, loss)
        return sorted(found.values(), key=lambda it: (it.rival != rival.name, -it.size))

    def drawbacks(self, entry: Entry, rival: Entry, losses: Sequence[_Loss]) -> list[str]:
        words = [f"{entry.name} is worse than {it.rival} {it.where} ({it.change})." for it in losses[:_MOST_DRAWBACKS]]
        if more := losses[_MOST_DRAWBACKS:]:
            words[-1] += f" So it is in {len(more):,} more of the classes and slices below."
        for tradeoff in self.tradeoffs:
            own, other = (next((it.cost for it in tradeoff.points if it.name == who.name), 0) for who in (entry, rival))
            if own > _DEARER * other > 0:
                words.append(
                    f"The {tradeoff.measure} of {entry.name} is {own / other:,.1f} times that of {rival.name}."
                )
        return words

    def no_drawback(self, entry: Entry, rival: Entry) -> tuple[str, ...]:
        tested = tested_parts(self.test(entry, rival), self.spec)
        return (f"No {tested} is found to suffer by the choice.",) if tested else ()


def _alone(found: Contest, otherwise: str) -> Decision:
    entry, about = found.entries[0], "about " * found.entries[0].run.estimated
    if entry.value is not None and (counts := _finds(entry)):
        hits = f"{about}{amount(counts[0])} of the {amount(counts[0] + counts[1])} that are {quoted(entry.focus)}"
        return Decision(f"{entry.name} finds {hits}, with {plural(counts[2], 'false alarm')}.")
    if entry.value is not None and (accuracy := _accuracy(entry)) is not None and not found.spec.measure:
        return Decision(f"{entry.name} gets {about}{percent(accuracy)} of the examples right.")
    return Decision(otherwise)


def _share(tradeoff: Tradeoff, point: TradeoffPoint) -> str:
    best = tradeoff.points[0]
    return (
        f"{percent(point.cost / best.cost)} of the {tradeoff.measure}"
        if point.cost >= 0
        else f"less {tradeoff.measure}"
    )


def _cheaper_option(found: Contest, choice: Entry) -> str:
    """The cheapest that is not shown to be too much worse, where that is not the choice."""
    for tradeoff in found.tradeoffs[:1]:
        own = next(it.cost for it in tradeoff.points if it.name == choice.name)
        options = [it for it in tradeoff.points if it.as_good != "no" and it.most_lost and it.cost * _DEARER < own]
        for point in sorted(options, key=lambda it: (it.as_good != "yes", it.cost))[:1]:
            lost = f"up to {number(point.most_lost, 3)} in {found.spec.title}"
            return f" {point.name} needs {_share(tradeoff, point)} of {found.entries[0].name}, and may lose {lost}."
    return ""


def _cheapest(found: Contest) -> Decision | None:
    """With no margin given, a run that is really worse is only offered, however slightly worse it is."""
    leader = found.entries[0]
    for tradeoff in found.tradeoffs[:1]:
        point = next(it for it in tradeoff.points if it.name == tradeoff.cheapest)
        entry = found.entries[point.rank]
        if entry is leader or not (found.is_margin_given or found.test(entry, leader).verdict != "worse"):
            return None
        losses = found.losses(entry, leader, to_any=False)
        but = f", but is worse {losses[0].where}" if losses else ""
        own, best = (number(it.cost) for it in (point, tradeoff.points[0]))
        price = f"The mean {tradeoff.measure} of {entry.name} is {own}, against {best} for {leader.name}."
        return Decision(
            headline=f"{entry.name} is about as good as the best, for {_share(tradeoff, point)}{but}.",
            choice=entry.name,
            size=found.size(entry, leader),
            certainty=f"Fairly sure. Its {found.spec.title} is at most {number(max(point.most_lost or 0, 0), 3)} "
            f"behind that of {leader.name}, and up to {tradeoff.margin:g} counts as equally good.",
            drawbacks=tuple(found.drawbacks(entry, leader, losses)) or found.no_drawback(entry, leader),
            advice=f"Choose {entry.name}{_unless(losses)}. {price}{_cheaper_option(found, entry)}",
        )
    return None


def _unless(losses: Sequence[_Loss]) -> str:
    return f" only if you can accept that loss. Otherwise choose {losses[0].rival}" if losses else ""


def _winner(found: Contest, second: Entry) -> Decision:
    leader, losses = found.entries[0], found.losses(found.entries[0], second)
    noun = "configurations" if leader.group else "runs"
    what = f"better than {second.name}" if len(found.entries) == 2 else f"the best of the {len(found.entries)} {noun}"
    but = f" overall, but worse {losses[0].where}" if losses else ""
    return Decision(
        headline=f"{leader.name} is {what}{but}.",
        choice=leader.name,
        size=found.size(leader, second),
        certainty=_certainty(found.test(leader, second)),
        drawbacks=tuple(found.drawbacks(leader, second, losses)) or found.no_drawback(leader, second),
        advice=f"Choose {leader.name}{_unless(losses)}.{_cheaper_option(found, leader)}",
    )


def _what_would_settle(found: Contest, rival: Entry) -> str:
    leader, test = found.entries[0], found.test(found.entries[0], rival)
    if leader.run.estimated:
        return f"To settle it, label the examples that `evalstore sample @{leader.run.id} @{rival.run.id}` chooses."
    if rival.group and leader.group:
        if test.p_value is None:
            return "To settle it, train each with at least three seeds."
        if rival.group.members[0].fold is not None:
            return "To settle it takes more data, since more folds of the same data add little."
        if needed := rival.group.seeds_needed:
            more = plural(needed - min(rival.group.runs, leader.group.runs), "more seed")
            caution = "If the gap then shrinks, it will take more examples too."
            return f"To settle it, train {leader.name} and {rival.name} with about {more} each. {caution}"
        return "More seeds would not settle it: the gap is too small to show on this test set."
    times = (test.detectable / abs(test.delta)) ** 2 if test.detectable and test.delta else None
    if times is None or times > 100:
        return "A gap this small would take far more examples to show."
    wanted = float(f"{max((times - 1) * leader.run.examples, 10):.2g}")
    return f"To settle it, label about {found.units(wanted).replace(' ', ' more ', 1)}."


def _no_winner(found: Contest, tied: Sequence[Entry]) -> Decision:
    leader, rival = found.entries[0], tied[0]
    names, test = listing((it.name for it in (leader, *tied)), 4), found.test(leader, rival)
    lost, won = found.losses(leader, rival), found.losses(rival, leader, to_any=False)
    decision = Decision(
        headline=f"No clear winner: {names} are too close to call.",
        size=found.size(leader, rival),
        certainty=_certainty(test),
        drawbacks=(*found.drawbacks(leader, rival, lost), *found.drawbacks(rival, leader, won)),
    )
    if test.pairing == "none":
        return replace(
            decision,
            headline=f"{leader.name} scores better than {rival.name}, but on other examples.",
            certainty=f"{decision.certainty} But other examples may simply be easier."
            if test.verdict == "better"
            else decision.certainty,
            advice="To choose between them, score both on the same examples.",
        )
    advice = "Choose among them by cost, speed or simplicity."
    if any(it.rival == rival.name for it in lost) != bool(won):
        advice = f"{leader.name if won else rival.name} is the safer choice, since it has no such weak spot."
    elif any(found.incumbent is it for it in (leader, *tied)) and found.incumbent:
        advice = f"Nothing is shown to beat the baseline, so keep {found.incumbent.name}."
    if found.is_margin_given and all(as_good(it, found.spec, found.margin, len(tied))[0] == "yes" for it in tied):
        return replace(decision, headline=f"{names} are equally good, to within {found.margin:g}.", advice=advice)
    return replace(decision, advice=f"{advice}{_cheaper_option(found, leader)} {_what_would_settle(found, rival)}")


def _reversed(found: Contest, rival: Entry) -> Decision:
    """The leader owes its place to examples that `rival` was not given."""
    leader = found.entries[0]
    return Decision(
        headline=f"{rival.name} is better than {leader.name} on the examples that they share.",
        size=found.size(rival, leader),
        certainty=_certainty(found.test(rival, leader)),
        advice=f"{leader.name} leads only because the rest differ. To choose, score both on the same examples.",
    )


def decide(found: Contest, otherwise: str) -> Decision:
    """`otherwise` is the headline where there is nothing to decide, and nothing plainer to say."""
    rivals = [(entry, test) for entry in found.entries[1:] if (test := entry.against_leader) and test.delta is not None]
    if not rivals:
        return _alone(found, otherwise)
    tied = [it for it, test in rivals if test.verdict != "worse" and not (it.beaten_by and it is not rivals[0][0])]
    if rivals[0][1].pairing == "none":
        return _no_winner(found, [rivals[0][0]])
    if ahead := [it for it, test in rivals if test.verdict == "better" and test.pairing != "none"]:
        return _reversed(found, ahead[0])
    decision = _cheapest(found) or (_no_winner(found, tied) if tied else _winner(found, rivals[0][0]))

    def briefly(sentence: str) -> str:
        """The headline has named the choice."""
        return re.sub(f"^{re.escape(decision.choice)} ", "It ", sentence) if decision.choice else sentence

    untested = [it.name for it in found.entries[1:] if all(it is not rival for rival, _ in rivals)]
    if untested:
        unknown = f"Nothing is known of how {listing(untested, 3)} would rank, for want of labels or of a value."
        decision = replace(decision, advice=f"{decision.advice} {unknown}")
    return replace(decision, size=briefly(decision.size), drawbacks=tuple(map(briefly, decision.drawbacks)))
