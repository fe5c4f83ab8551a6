"""Reading `mixtures` and `search`, and adding the mixtures that they are compared with."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from data_prep.catalog import canonical_name
from tradeoff.config.document import Document, Where
from tradeoff.config.reading import as_list, fields_of, read, read_name, refuse_repeats
from tradeoff.data.order import Source
from tradeoff.fields import Fraction, Limits, Seed
from tradeoff.specs import hints
from tradeoff.study.sections.probe import Probe

Mixtures = Mapping[str, tuple[Source, ...]]
TARGET_ALONE, UNION = "target-alone", "union"
MAX_SOURCES = 25
"""Weights are whole percents, which could not tell many more apart."""


@dataclass(frozen=True)
class Search:
    sources: tuple[Source, ...] = ()
    trials: Annotated[int, Limits(ge=1, le=1000)] = 0
    """The number of short runs. Reading sets the default, 3 x (sources + 1)."""
    full_runs: Annotated[int, Limits(ge=0, le=MAX_SOURCES + 2)] = 0
    """The runs at full length, which settle the shares. By default one a source, or 3."""
    length: Fraction = 0.1
    """A short run's share of `pretrain.steps`, and of each source's images."""
    goal: Literal["target", "universality", "balanced"] = "target"
    confirm: Annotated[int, Limits(ge=1, le=5)] = 1
    """How many of the best mixtures are run under the sweep's own seeds."""
    seed: Seed = 1_000_000
    """Draws the weights. The short runs train with this seed and those that follow it."""

    @property
    def names(self) -> list[str]:
        """The names of the mixtures that it finds."""
        return [f"search-{number + 1}" for number in range(self.confirm)]

    def baselines(self, target: str) -> Mixtures:
        own = tuple(source for source in self.sources if source.dataset == target)
        return ({TARGET_ALONE: own} if own else {}) | {UNION: self.sources}

    def mixture(self, percents: Iterable[float]) -> tuple[Source, ...]:
        pairs = zip(self.sources, percents, strict=True)
        return tuple(replace(source, weight=float(p) / 100) for source, p in pairs if p)


def read_mixtures(document: Document, raw: Any, search: Search | None, target: str) -> Mixtures:
    """Reads the mixtures, and adds those that they are compared with.

    Those listed, then a search's baselines, then a control for each that has `nearest`.
    """
    if not isinstance(raw, dict | None) or not (raw or search):
        problem = "must map each mixture's name to its sources, as in `plus-svhn: [cifar10, svhn]`"
        raise document.error(("mixtures",), problem)
    entries = named(document, raw or {}, "mixtures")
    mixtures = {name: _read_sources(document, items, where) for name, items, where in entries}
    for name in mixtures:
        if search and re.fullmatch(r"search-\d+", name):
            problem = "this name is taken by what `search` finds. Choose another"
            raise document.error(("mixtures", name), problem)

    def add(baselines: Mixtures) -> None:
        for name, sources in baselines.items():
            if not name_of(sources, mixtures):
                if name in mixtures:
                    problem = "this name is taken by a baseline that the sweep adds. Choose another"
                    raise document.error(("mixtures", name), problem)
                mixtures[name] = sources

    add(search.baselines(target) if search else {})
    picked = [name for name, sources in mixtures.items() if any(s.nearest for s in sources)]
    add({f"{name}-random": at_random(mixtures[name]) for name in picked})
    return mixtures


def at_random(sources: Iterable[Source]) -> tuple[Source, ...]:
    """Replaces the nearest images of these sources by as many random ones."""
    return tuple(replace(source, nearest=None, by=None, readout="output") for source in sources)


def name_of(sources: Iterable[Source], mixtures: Mixtures) -> str | None:
    """Finds the first mixture with just these sources."""
    wanted = set(sources)
    return next((name for name, found in mixtures.items() if set(found) == wanted), None)


def read_search(document: Document, raw: Any, probe: Probe) -> Search:
    where = ("search",)
    given = fields_of(document, raw, hints(Search), where)
    listed = as_list(given.pop("sources", []))
    if not 2 <= len(listed) <= MAX_SOURCES:
        problem = f"must list from 2 to {MAX_SOURCES} data sets, as in `sources: [cifar10, svhn]`"
        raise document.error((*where, "sources"), problem)
    if any(isinstance(item, dict) and "weight" in item for item in listed):
        raise document.error((*where, "sources"), "the search chooses each `weight`. Remove them")
    sources = _read_sources(document, listed, (*where, "sources"))
    defaults = {"trials": str(3 * (len(sources) + 1)), "full_runs": str(max(len(sources), 3))}
    search = replace(read(document, Search, defaults | given, where), sources=sources)
    if search.full_runs == 1 or search.full_runs > len(sources) + 2:
        problem = f"must be 0, or from 2 to two more than the sources, which is {len(sources) + 2}"
        raise document.error((*where, "full_runs"), problem)
    if search.trials <= len(sources):
        problem = f"{len(sources)} sources need at least {len(sources) + 1}. Raise it, or remove it"
        raise document.error((*where, "trials"), problem)
    if not probe.validation:
        problem = "is 0, but a search chooses by validation score. Raise it, or remove it"
        raise document.error(("probe", "validation"), problem)
    if search.goal != "target" and not probe.others:
        problem = f"`{search.goal}` is measured on `probe.others`. List a task there"
        raise document.error((*where, "goal"), problem)
    return search


def named(document: Document, raw: dict[str, Any], section: str) -> list[tuple[str, Any, Where]]:
    names = [read_name(document, name, (section, name)) for name in raw]
    refuse_repeats(document, names, (section,))
    return [(name, raw[typed], (section, typed)) for name, typed in zip(names, raw, strict=True)]


def _read_sources(document: Document, raw: Any, where: Where) -> tuple[Source, ...]:
    if not raw:
        raise document.error(where, "has no sources. List at least one data set")
    sources = []
    for index, item in enumerate(as_list(raw)):
        here = (*where, index) if isinstance(raw, list) else where
        given = item if isinstance(item, dict) else {"dataset": item}
        spelt = with_names(document, given, ["dataset", "nearest"], here)
        sources.append(read(document, Source, spelt, here))
    refuse_repeats(document, [source.dataset for source in sources], where)
    if len({source.weight is None for source in sources}) > 1:
        raise document.error(where, "give a `weight` to every source, or to none")
    return tuple(sources)


def with_names(document: Document, raw: Any, fields: list[str], where: Where) -> Any:
    """Returns `raw` with the data sets in `fields` spelt as the store spells them."""

    def spell(value: Any, here: Where) -> Any:
        if isinstance(value, list):
            return [spell(item, here) for item in value]
        if isinstance(value, str) and "," in value:
            raise document.error(here, f"put a list in brackets: [{value}]")
        return read_name(document, canonical_name(value), here) if isinstance(value, str) else value

    if not isinstance(raw, dict):
        return raw
    return raw | {name: spell(raw[name], (*where, name)) for name in fields if name in raw}
