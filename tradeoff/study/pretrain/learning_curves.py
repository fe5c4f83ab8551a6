"""Accuracy during pre-training, and whether the order of the mixtures has settled."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import permutations

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tradeoff.report.content import Section, by_budget
from tradeoff.report.intervals import Comparison
from tradeoff.study.evidence import plots
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.evidence.panels import Entry, Panel
from tradeoff.study.pretrain.plan import snapshot

TITLE = "The score against compute"
NOTE = (
    "Scores before 100% are of snapshots from one run, taken while its learning rate was still "
    "high. A complete run of that shorter length may score more."
)


def learning(evidence: Evidence) -> Section:
    if not evidence.probe.earlier:
        return Section(TITLE)
    lines = [_line(evidence, panel) for panel in evidence.panels]

    def rows(panel: Panel) -> Iterator[list[str]]:
        for entry in panel.mixtures:
            for progress, stage in _stages(evidence, entry).items():
                scores = evidence.cells([evidence.target(stage, b) for b in evidence.budgets])
                yield [entry.name, _percent(progress), f"{stage.encoders[0].updates:,}", *scores]

    header = ["mixture", "progress", "updates", *map(str, evidence.budgets)]
    title = f"{evidence.measure} on {evidence.probe.target} during pre-training, by label budget, %"
    table = evidence.with_key(evidence.table("learning", title, header, rows, NOTE))
    caption = (
        f"{evidence.measure} with {evidence.describe(evidence.budgets[-1])} against the FLOPs of "
        f"pre-training. {plots.bars_caption(evidence)}"
    )
    figures = list(evidence.figures("learning", caption, partial(_figure, evidence)))
    return Section(TITLE, lines, figures, [table])


def settled(contests: Mapping[float, Comparison]) -> str:
    """Finds the point of training from which the order of the mixtures has held.

    From a contest at each point of training, the last of which is the end.

    Mixtures that are too close to call may change places, or no order would ever settle.
    """
    *earlier, end = contests.values()
    if any(contest.absent for contest in contests.values()):
        return "is not known yet"
    exact = not end.has_intervals
    pairs = list(permutations(end.scores, 2))
    final = [pair for pair in pairs if (end.higher if exact else end.ahead)(*pair)]
    since = None
    for progress, contest in reversed(list(zip(contests, earlier, strict=False))):
        passed = [(a, b) for a, b in final if not contest.higher(a, b)]
        passed += [(a, b) for a, b in pairs if contest.ahead(b, a) and end.higher(a, b)]
        if passed and since is None:
            return "has not settled (`{}` passed `{}` after {})".format(
                *passed[0], _percent(progress)
            )
        if passed:
            break
        since = _percent(progress)
    if not final:
        return "cannot be told, since none is clearly ahead at the end"
    return f"has settled since {since}" + (", judging by the means alone" if exact else "")


def _line(evidence: Evidence, panel: Panel) -> str:
    if len({entry.identity for entry in panel.mixtures}) < 2:
        return (
            f"With one mixture{evidence.where(panel)}, there is no ranking to follow during "
            "training."
        )
    stages, calls = [_stages(evidence, entry) for entry in panel.mixtures], {}
    for budget in evidence.budgets:
        contests = {
            progress: Comparison(
                {s[progress].name: evidence.target(s[progress], budget) for s in stages}
            )
            for progress in stages[0]
        }
        calls[budget] = f"it {settled(contests)}"
    return (
        f"The ranking of the mixtures during pre-training{evidence.where(panel)}: "
        f"{by_budget(calls)}."
    )


def _stages(evidence: Evidence, entry: Entry) -> dict[float, Entry]:
    """The entry at each point of its training."""
    return {
        progress: Entry(entry.name, tuple(snapshot(plan, progress) for plan in entry.encoders))
        for progress in evidence.probe.earlier
    } | {1.0: entry}


def _percent(progress: float) -> str:
    return f"{100 * progress:.4g}%"


def _figure(evidence: Evidence, panels: list[Panel]) -> Figure:
    budget = evidence.budgets[-1]

    def draw(axes: Axes, panel: Panel) -> None:
        for entry in panel.mixtures:
            stages, whole = _stages(evidence, entry).values(), entry.encoders[0]
            flops = [
                whole.step.work * stage.encoders[0].updates / whole.updates for stage in stages
            ]
            scores = [evidence.target(stage, budget) for stage in stages]
            plots.draw_points(axes, [f / 1e12 for f in flops], scores, plots.look_of(panel, entry))
        axes.axhline(plots.best_reference(evidence, panel, budget), **plots.REFERENCE[1])
        axes.set_xlabel("pre-training, TFLOP")
        axes.set_xlim(left=0)
        axes.locator_params(axis="x", nbins=5)

    legend = [*plots.entry_legend(panels, references=False), plots.REFERENCE]
    return plots.finish(*plots.accuracy_panels(evidence, panels, draw), legend)
