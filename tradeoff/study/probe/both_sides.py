"""Whether a joined encoder has both sides of the trade-off: label efficiency and universality."""

from collections.abc import Iterator

from tradeoff.report.content import Section, joined
from tradeoff.report.intervals import INTERVAL_HEADER, INTERVALS, Gap, gap
from tradeoff.study.encoders import EncoderPlan
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.evidence.panels import Entry, Panel

TITLE = "Both sides at once"
TARGET, OTHERS = "the target", "the other tasks"
Leads = dict[tuple[str, str], Gap]
"""By what is scored, and by the end of the ladder that it is compared with."""


def both_sides(evidence: Evidence) -> Section:
    if not (evidence.probe.others and evidence.sweep.mixtures and evidence.ladders.diverse):
        return Section(TITLE)
    compared = {
        (panel, entry): leads
        for panel in evidence.panels
        for entry in panel.joined
        if (leads := _leads(evidence, panel, entry))
    }

    def rows(panel: Panel) -> Iterator[list[str]]:
        for entry in panel.joined:
            for (on, end), lead in compared.get((panel, entry), {}).items():
                yield [entry.name, end, on, *lead.cells()]

    header = ["joined encoder", "minus", "on", *INTERVAL_HEADER]
    note = f"The target is scored with its smallest budget, {evidence.budgets[0]}. {INTERVALS}"
    title = "Joined encoders against both ends of the ladder"
    lines = [_verdict(evidence, *key, leads) for key, leads in compared.items()]
    return Section(TITLE, lines, tables=[evidence.table("both-sides", title, header, rows, note)])


def _leads(evidence: Evidence, panel: Panel, entry: Entry) -> Leads:
    """Empty until the entry and both ends are finished."""
    ends = [name for name in (evidence.ladders.specific, evidence.ladders.diverse) if name]
    entries = [entry, *map(panel.entry, ends)]
    scores = {
        TARGET: [evidence.target(each, evidence.budgets[0]) for each in entries],
        OTHERS: [evidence.universality(each) for each in entries],
    }
    if not all(each.finished.any() for side in scores.values() for each in side):
        return {}
    return {
        (on, end): gap(own, other)
        for on, (own, *rivals) in scores.items()
        for end, other in zip(ends, rivals, strict=True)
    }


def _verdict(evidence: Evidence, panel: Panel, entry: Entry, leads: Leads) -> str:
    """It has both sides if it clearly beats each end where that is weak, and trails neither."""
    specific, diverse = evidence.ladders.specific, evidence.ladders.diverse or ""
    name = f"`{entry.name}`{evidence.where(panel)}"
    if any(lead.margin is None for lead in leads.values()):
        return f"One seed gives no interval, so it is not known whether {name} has both sides."
    beats_both = leads[TARGET, diverse].clear and leads[OTHERS, specific].clear
    behind = [key for key, lead in leads.items() if lead.apart and not lead.clear]
    claim = "beats both ends of the ladder" if beats_both else "is not shown to beat both ends"
    gains = (
        f"{100 * leads[on, end].difference:+z.1f} points against `{end}` on {on}"
        for on, end in ((TARGET, diverse), (OTHERS, specific))
    )
    text = f"{name} {claim}, with {joined(gains)}."
    if behind:
        text += f" It is clearly behind {joined(f'`{end}` on {on}' for on, end in behind)}."
    elif beats_both:
        text += " It is not shown to be behind either anywhere, so it has both sides."
    return f"{text} {_cost(entry.encoders[0], panel.entry(diverse).encoders[0])}"


def _cost(pair: EncoderPlan, single: EncoderPlan) -> str:
    training = sum(member.step.work for member in pair.members if member.setup) / single.step.work
    reading = sum(member.forward_flops for member in pair.members) / single.forward_flops
    return (
        f"Against one network, it takes {training:.1f} times the compute to train and "
        f"{reading:.1f} times to run."
    )
