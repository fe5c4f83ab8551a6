"""What a search found, how far its fit can be trusted, and whether full runs bear it out."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import fields
from typing import cast

import numpy as np
import yaml

from tradeoff.data.order import Source
from tradeoff.engine.sweep import Ended
from tradeoff.report.content import Section, Table, listed
from tradeoff.report.intervals import INTERVAL_HEADER, INTERVALS, Comparison, points
from tradeoff.report.scores import Scores
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.evidence.panels import Entry, Panel
from tradeoff.study.search import figures as search_plots
from tradeoff.study.search.plan import GOALS, Run, SearchPlan
from tradeoff.study.search.response import MIN_RUNS, Response, peak

TITLE = "The search"
CANNOT_TELL = "these sources cannot be told apart at this length"


def sections(evidence: Evidence) -> list[Section]:
    study, plan = evidence.study, cast(SearchPlan | None, evidence.study.search)
    if plan is None:
        return []
    ended, goal = Ended(evidence.survey.markers), plan.settings.goal
    states = {state.step.id: state for state in evidence.survey.states()}
    tried, outcomes = [*plan.short, *plan.full], []
    for run in tried:
        left = [s for step in (run.encoder.step, *run.probes) if (s := states[step.id]).reason]
        done = "collapsed" if run.collapsed(ended) else "done"
        outcomes.append((left[0].name, left[0].reason) if left else (done, ""))
    runs, mishaps = _runs_table(plan, tried, ended, outcomes), list(_mishaps(outcomes))
    if not (plan.fit and plan.found):
        return [Section(TITLE, [_no_choice(plan, outcomes), *mishaps], tables=[runs])]
    fits = {name: fit for name in GOALS if (fit := plan.response(name, ended))}
    both: dict[str, Response] = {name: fits[name] for name in fits if name != "balanced"}
    lines = [
        _quality(plan, plan.fit),
        *_full_runs(plan, ended),
        *_choices(evidence, plan),
        *mishaps,
    ]
    text = (
        "The search read only validation scores, and its mixtures were then run "
        "under other seeds. The audit's counts for the union of the sources bound theirs. These "
        "lines give the same encoders in a sweep without `search`:"
    )
    tables = [_weights(evidence, plan), _confirmation(evidence, goal), _effects(plan, both)]
    tables += [*_front(plan, both), runs]
    scores = np.array([run.scores(ended) for run in plan.short])
    figures = list(search_plots.figures(plan.sources, plan.fit, both, scores, study.found))
    return [Section(TITLE, [*lines, text], figures, tables, pasted(evidence))]


def pasted(evidence: Evidence) -> str:
    """The found mixtures as a sweep file writes them."""

    def line(source: Source) -> str:
        given = {f.name: v for f in fields(source) if (v := getattr(source, f.name)) != f.default}
        text = yaml.safe_dump(
            given, default_flow_style=True, sort_keys=False, allow_unicode=True, width=10**6
        )
        return f"    - {text.strip()}"

    lines = ["mixtures:"]
    for name in evidence.study.found:
        lines += [f"  {name}:", *map(line, evidence.sweep.mixtures[name])]
    return "\n".join(lines)


def _no_choice(plan: SearchPlan, outcomes: list[tuple[str, str]]) -> str:
    done = sum(state in ("done", "collapsed") for state, _ in outcomes)
    counted = f"Search: {done} of {len(plan.short) + plan.settings.full_runs} runs are done"
    if plan.awaits:
        return f"{counted}. It chooses once all have ended."
    return f"{counted}, and the other short ones failed. It needs {MIN_RUNS}, so it chose nothing."


def _mishaps(outcomes: list[tuple[str, str]]) -> Iterator[str]:
    if failed := [reason for state, reason in outcomes if state in ("failed", "blocked")]:
        yield (
            f"{len(failed)} of the search's runs failed, and it leaves out the scores that they "
            f"lack. `tradeoff run` tries them again, and may then choose anew. First: {failed[0]}."
        )
    if count := sum(state == "collapsed" for state, _ in outcomes):
        yield f"{count} of the search's runs collapsed. They count as the worst."


def _quality(plan: SearchPlan, fit: Response) -> str:
    grounds = (
        f"{len(fit.scores)} short runs of {plan.updates:,} updates, goal `{plan.settings.goal}`, "
        f"cross-validated R squared {fit.quality:z.2f}, p = {fit.p_value:.2g}"
    )
    if fit.tells_apart:
        return f"Search: the weights matter ({grounds})."
    return f"Search: {CANNOT_TELL} ({grounds}). Raise `search.length` or `search.trials`."


def _shares(plan: SearchPlan, percents: np.ndarray) -> str:
    order = np.argsort(-percents, kind="stable")
    return ", ".join(f"{percents[n]}% `{plan.sources[n]}`" for n in order if percents[n])


def _full_runs(plan: SearchPlan, ended: Ended) -> Iterator[str]:
    if plan.full:
        alone, chosen = plan.full[0].percents, next(iter(plan.found.values()))
        index = next(n for n, run in enumerate(plan.full) if np.array_equal(run.percents, chosen))
        scores = plan.scores_of(plan.full, ended)
        outcome = "None led it by a standard error, so no other source earned a place"
        if np.isnan(scores[0]) or np.isnan(scores[1:]).all():
            outcome = "Too few full runs have a score to compare them with it"
        elif index:
            outcome = f"The chosen one led it by {points(scores[index] - scores[0])} on validation"
        yield (
            f"The short runs favour `{plan.sources[alone.argmax()]}`. One full run tried it alone, "
            f"and {len(plan.full) - 1} mixed it with other sources. {outcome}."
        )


def _on_goal(evidence: Evidence, panel: Panel, goal: str) -> Comparison:
    """One contest decides: one for each budget would give a false winner several chances."""

    def scores(entry: Entry) -> Scores:
        parts = [Scores.average([evidence.target(entry, budget) for budget in evidence.budgets])]
        parts += [evidence.universality(entry)] if evidence.probe.others else []
        return Scores.average([parts[index] for index in GOALS[goal]])

    return Comparison({entry.name: scores(entry) for entry in panel.mixtures})


def _baselines(evidence: Evidence) -> list[str]:
    return [name for name in evidence.sweep.mixtures if name not in evidence.study.found]


def _choices(evidence: Evidence, plan: SearchPlan) -> Iterator[str]:
    panel, baselines = evidence.panels[0], _baselines(evidence)
    contest = _on_goal(evidence, panel, plan.settings.goal)
    for name, percents in evidence.study.found.items():
        shares, outcome = _shares(plan, percents), _standing(contest, name, baselines)
        yield f"`{name}` is {shares}. Under the sweep's seeds{evidence.where(panel)}, {outcome}."


def _standing(contest: Comparison, name: str, baselines: list[str]) -> str:
    if not contest.holds(name, *baselines):
        return "it is not compared yet"
    if not contest.has_intervals:
        return "one seed gives no interval, so nothing is confirmed"
    groups = defaultdict(list)
    for other in baselines:
        if np.array_equal(contest.scores[name].test, contest.scores[other].test):
            groups["the same as"].append(other)
        elif contest.gap(name, other).apart:
            groups[f"clearly {'above' if contest.ahead(name, other) else 'below'}"].append(other)
        else:
            groups["not shown to differ from"].append(other)
    return "it is " + ", and ".join(f"{words} {listed(names)}" for words, names in groups.items())


def _weights(evidence: Evidence, plan: SearchPlan) -> Table:
    rows = [
        [name, source, f"{percent / 100:g}"]
        for name, percents in evidence.study.found.items()
        for source, percent in zip(plan.sources, percents, strict=True)
    ]
    header, note = ["mixture", "source", "weight"], "A weight is a share of the samples."
    return Table("search-weights", "The weights that the search chose", header, rows, note)


def _confirmation(evidence: Evidence, goal: str) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        for on in dict.fromkeys(
            [goal, "target", *(["universality"] * bool(evidence.probe.others))]
        ):
            contest = _on_goal(evidence, panel, on)
            for name in filter(contest.holds, evidence.study.found):
                for other in filter(contest.holds, _baselines(evidence)):
                    yield [on, name, other, *contest.gap(name, other).cells()]

    header = ["on", "mixture", "minus", *INTERVAL_HEADER]
    note = f"The target's score is the mean over its label budgets. {INTERVALS}"
    title = "The found mixtures against the baselines, at full length"
    return evidence.table("search-confirmation", title, header, rows, note)


def _effects(plan: SearchPlan, fits: dict[str, Response]) -> Table:
    rows = [
        [goal, source, *(points(effect.size + side * effect.margin) for side in (0, -1, 1))]
        for goal, fit in fits.items()
        for source, effect in zip(plan.sources, fit.effects(), strict=False)
    ]
    header = ["on", "source", "effect", *INTERVAL_HEADER[1:]]
    return Table("search-effects", "Each source's effect", header, rows, search_plots.EFFECT)


def _front(plan: SearchPlan, fits: dict[str, Response]) -> Iterator[Table]:
    if len(fits) == 2:
        rows = []
        for share in (1, 0.75, 0.5, 0.25, 0):
            best = peak(share * fits["target"].slopes + (1 - share) * fits["universality"].slopes)
            scores = [f"{100 * fit.predict(best):.1f}" for fit in fits.values()]
            rows.append([f"{share:.0%}", *scores, *(f"{percent / 100:g}" for percent in best)])
        header = ["share of the target in the goal", *fits, *(f"weight_{n}" for n in plan.sources)]
        note = "The fits' best weights, and their predicted validation score in a short run, %."
        yield Table("search-front", "The front between the two goals", header, rows, note)


def _runs_table(
    plan: SearchPlan, runs: list[Run], ended: Ended, outcomes: list[tuple[str, str]]
) -> Table:
    rows = [
        [
            *(str(run.encoder.columns[name]) for name in ("mixture", "seed")),
            *(f"{percent / 100:g}" for percent in run.percents),
            *("" if np.isnan(score) else f"{score:.6f}" for score in run.scores(ended)),
            *outcome,
            run.encoder.step.key,
        ]
        for run, outcome in zip(runs, outcomes, strict=True)
    ]
    header = ["run", "seed", *(f"weight_{name}" for name in plan.sources)]
    header += ["val_accuracy", "val_universality", "state", "reason", "encoder"]
    note = (
        "`val_accuracy` is the mean over the target's label budgets. A full run's is by the "
        "headline probe and metric, and a short run's by a probe on the output, which for classes "
        "gives plain accuracy."
    )
    return Table("search", "The search's runs", header, rows, note)
