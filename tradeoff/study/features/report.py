"""Why mixtures differ: how alike their encoders' features are, and their effective rank."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np
from safetensors.numpy import load

from tradeoff.errors import StoreError
from tradeoff.report.content import Section
from tradeoff.report.heat import Grid, heat_map
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.evidence.panels import Entry, Panel
from tradeoff.study.evidence.plots import entry_legend
from tradeoff.study.features.similarity import effective_rank, linear_cka, standardise
from tradeoff.study.scoring import SAMPLE

TITLE = "How the encoders' features differ"
Samples = dict[int | None, np.ndarray]
"""An entry's standardised features, by seed."""


def sections(evidence: Evidence) -> list[Section]:
    if not evidence.probe.on_output:
        return []
    problems: list[str] = []
    grids, ranks = {}, {}
    for panel in evidence.panels:  # One at a time, so that only its samples are in memory.
        samples = {entry.name: _read(evidence, entry, problems) for entry in _networks(panel)}
        grids[panel] = _grid(panel, list(samples.values()), len(evidence.sweep.seeds) > 1)
        ranks[panel] = [_rank_row(name, found) for name, found in samples.items() if found]

    def cka_rows(panel: Panel) -> Iterator[list[str]]:
        grid = grids[panel]
        return ([name, *texts] for name, texts in zip(grid.rows, grid.texts, strict=True))

    images = f"{'test' if evidence.scored_on == 'test' else 'training'} images"
    what = f"How alike the encoders' features are on {images} of {evidence.probe.target}"
    caption = f"{what}, by linear CKA. 1 means the same up to rotation and scale. " + (
        "Each cell is a mean over pairs with different seeds, so the diagonal shows how alike two "
        "runs on one mixture are."
        if len(evidence.sweep.seeds) > 1
        else (
            "With one seed (n = 1), the encoders that this sweep trains start from the same "
            "weights, which can make them look more alike."
        )
    )
    note = (
        "The effective rank is about how many independent directions an encoder's features use "
        "on the target's images. A very low one is a sign of collapse. It is the exponential of "
        "the entropy of the centred features' singular values. Mean ± standard deviation over "
        "seeds."
    )
    header = ["mixture", "effective rank", "features", "images", "seeds"]
    tables = [evidence.table("rank", "Effective rank", header, ranks.__getitem__, note)]
    if not any(np.isfinite(grid.shades).any() for grid in grids.values()):
        return [Section(TITLE, problems, [], tables)]
    first = evidence.panels[0]
    legend = zip(first.entries, entry_legend(evidence.panels), strict=True)
    names = [name for entry, (name, _) in legend if entry in _networks(first)]
    tables.append(evidence.table("cka", "Linear CKA", ["mixture", *names], cka_rows))
    figures = evidence.figures(
        "cka", caption, lambda panels: heat_map([grids[p] for p in panels], "linear CKA", (0, 1))
    )
    return [Section(TITLE, list(dict.fromkeys(problems)), list(figures), tables)]


def _networks(panel: Panel) -> list[Entry]:
    return [e for e in panel.entries if e.encoders[0].step.kind not in ("baseline", "joined")]


def _read(evidence: Evidence, entry: Entry, problems: list[str]) -> Samples:
    store, samples = evidence.survey.store, {}
    for plan in entry.encoders:
        fit = evidence.first_fit(plan.step.key, evidence.budgets[0], evidence.probe.on_output[0])
        if fit and SAMPLE in fit.marker.files:
            try:
                content = store.markers.read(fit.marker, SAMPLE)
            except StoreError as error:
                problems.append(f"An encoder of `{entry.name}` is left out here. {error}")
                continue
            if np.isfinite(sample := load(content)["features"]).all():
                samples[plan.columns["seed"]] = standardise(sample)
            else:
                problems.append(f"An encoder of `{entry.name}` gives features that are not finite.")
    return samples


def _rank_row(name: str, samples: Samples) -> list[str]:
    ranks = [effective_rank(sample) for sample in samples.values()]
    spread = f" ± {np.std(ranks, ddof=1):.1f}" if len(ranks) > 1 else ""
    images, width = next(iter(samples.values())).shape
    return [name, f"{np.mean(ranks):.1f}{spread}", f"{width:,}", f"{images:,}", f"n = {len(ranks)}"]


def _grid(panel: Panel, samples: list[Samples], across_seeds: bool) -> Grid:
    values = np.full((len(samples), len(samples)), np.nan)
    for row, column in combinations_with_replacement(range(len(samples)), 2):
        first, second = samples[row], samples[column]
        pairs = _seed_pairs(list(first), list(second), across_seeds)
        alike = [linear_cka(first[a], second[b]) for a, b in pairs if (row, a) != (column, b)]
        values[row, column] = values[column, row] = np.mean(alike) if alike else np.nan
    texts = [[f"{value:.2f}" if np.isfinite(value) else "" for value in row] for row in values]
    names = [entry.name for entry in _networks(panel)]
    return Grid(panel.title, names, names, values, texts)


def _seed_pairs(
    first: list[int | None], second: list[int | None], across_seeds: bool
) -> Iterator[tuple[int | None, int | None]]:
    """Pairs each seed with the next, since runs with one seed share their first weights."""
    for index, seed in enumerate(first):
        rotated = second[index + 1 :] + second[: index + 1]
        partners = [other for other in rotated if not across_seeds or seed is None or other != seed]
        yield from ((seed, partner) for partner in partners[:1])
