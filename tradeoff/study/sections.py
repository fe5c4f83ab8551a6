"""Reading a contrastive sweep."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from data_prep.known.catalog import MIN_IMAGE_SIZE
from tradeoff.config.document import Document, Where
from tradeoff.config.reading import Combination, read, read_grid, refuse_repeats
from tradeoff.data.order import Source
from tradeoff.engine.sweep import Pins, Sweep
from tradeoff.evaluation.budget import Finetune, Probe
from tradeoff.fields import Limits
from tradeoff.specs import hints
from tradeoff.store.store import Store
from tradeoff.study.pretrain.mixtures import (
    Search,
    named,
    read_mixtures,
    read_search,
    with_names,
)
from tradeoff.study.pretrain.outside import card_of, pin_weights, read_source
from tradeoff.study.pretrain.setups import Setup, read_pretrain

UNTRAINED, INITIAL = "untrained", "initial"
LABEL_FIELDS = {"label_fractions", "labels_per_class", "label_draws", "outside"}
"""The fields of `finetune` that choose what is fine-tuned, and not how."""


@dataclass(frozen=True)
class Outside:
    """An encoder from outside the sweep, which is scored beside its own."""

    source: str
    """The weights' name, as `read_source` gives it."""
    image_size: Annotated[int, Limits(ge=MIN_IMAGE_SIZE, le=1024)] | None = None
    """By default the encoder's own."""


@dataclass(frozen=True, kw_only=True)
class ContrastiveSettings(Sweep):
    """What the file says. `study.ContrastiveSweep` adds what it expands to."""

    kind = "contrastive"
    keys = ("mixtures", "search", "pretrain", "probe", "finetune", "encoders")
    result_columns = (
        *("mixture", "method", "backbone", "seed", "encoder", "evaluation", "task"),
        *("label_fraction", "label_draw", "num_labels", "num_test"),
        *("accuracy", "balanced_accuracy", "val_accuracy", "collapsed", "init", "progress"),
    )
    rivals = (("epochs", "steps"), ("label_fractions", "labels_per_class"))

    mixtures: Mapping[str, tuple[Source, ...]]
    """With the baselines that the sweep adds. A Study's own copy also has what a search found."""
    search: Search | None
    pretrain: tuple[Setup, ...]
    probe: Probe
    finetune: tuple[Combination[Finetune], ...]
    encoders: Mapping[str, Outside]

    @classmethod
    def read_own(cls, document: Document, raw: Mapping[str, Any]) -> dict[str, Any]:
        probe, search = _read_probe(document, raw.get("probe")), None
        if "search" in document.tree:
            search = read_search(document, raw.get("search"), probe)
        mixtures = read_mixtures(document, raw.get("mixtures"), search, probe.target)
        encoders = _read_encoders(document, raw.get("encoders"))
        setups = tuple(
            setup
            if isinstance(setup.backbone, str)
            else setup.completed(setup.backbone, setup.backbone.image_size, document)
            for setup in read_pretrain(document, raw.get("pretrain"))
        )
        baselines = {UNTRAINED, *(INITIAL for setup in setups if setup.init)}
        baselines |= set(search.names if search else ())
        for section, names in (("mixtures", mixtures), ("encoders", encoders)):
            for name in names:
                if name.lower() in baselines or (name in mixtures and section == "encoders"):
                    raise document.error((section, name), "this name is taken. Choose another")
        if document.tree.get("finetune", {}) is None:
            raise document.error(
                ("finetune",), "is empty. Write `{}` for the defaults, or remove it"
            )
        return {
            "mixtures": mixtures,
            "search": search,
            "pretrain": setups,
            "probe": probe,
            "finetune": _read_finetune(document, raw.get("finetune")),
            "encoders": encoders,
        }

    @property
    def tasks(self) -> tuple[str, ...]:
        return (self.probe.target, *self.probe.others)

    @property
    def datasets(self) -> list[str]:
        sources = [source.dataset for sources in self.mixtures.values() for source in sources]
        targets = [source.nearest or "" for source, _ in self._picked()]
        return list(dict.fromkeys([*sources, *targets, *self.tasks]))

    def _picked(self) -> Iterator[tuple[Source, Where]]:
        """The sources that have `nearest`."""
        for name, sources in self.mixtures.items():
            yield from ((s, self.where(name, n)) for n, s in enumerate(sources) if s.nearest)

    def where(self, mixture: str, index: int) -> Where:
        """The place in the file of one of a mixture's sources."""
        source = replace(self.mixtures[mixture][index], weight=None)
        if self.search and source in self.search.sources:
            return "search", "sources", self.search.sources.index(source)
        return "mixtures", mixture, index

    def max_steps(self) -> int:
        tunings = sum(len(p.value.budgets(self.probe)) * p.value.label_draws for p in self.finetune)
        subsets = sum(s.needs_subset for sources in self.mixtures.values() for s in sources)
        starts = len({(str(s.backbone), s.init, s.given.image_size) for s in self.pretrain})
        found, short = (self.search.confirm, self.search.trials) if self.search else (0, 0)
        probed, trained = 1 + len(self.tasks), (len(self.mixtures) + found) * len(self.pretrain)
        judges, early = len(list(self._picked())), 2 * len(self.probe.earlier)
        a_seed = subsets + judges + trained * (probed + early + tunings) + starts * probed
        return len(self.seeds) * a_seed + (len(self.encoders) + short) * probed

    @property
    def outside_weights(self) -> dict[str, Where]:
        inits = {setup.init: (*setup.where, "init") for setup in self.pretrain if setup.init}
        listed = {given.source: ("encoders", name) for name, given in self.encoders.items()}
        judges = {s.by: (*where, "by") for s, where in self._picked() if s.by and "/" in s.by}
        return judges | listed | inits

    def pin(self, store: Store) -> Pins:
        datasets = {name: found for name in self.datasets if (found := store.datasets.get(name))}
        sources, tasks = self.outside_weights.items(), datasets.keys() & set(self.tasks)
        return Pins(
            datasets,
            {source: pin_weights(source, where, self.document, store) for source, where in sources},
            {
                name: (store.datasets.labels(datasets[name], "train"), groups)
                for name in tasks
                if (groups := store.datasets.groups(datasets[name], "train")) is not None
            },
        )

    def completed(self, pins: Pins) -> Self:
        """The card of given weights has the backbone and size of a setup that starts there."""

        def complete(setup: Setup) -> Setup:
            if not isinstance(setup.backbone, str):
                return setup
            card = card_of(pins.weights[setup.backbone])
            assert card is not None
            return setup.completed(card.backbone, card.image_size, self.document)

        setups = tuple(map(complete, self.pretrain))
        return self if setups == self.pretrain else replace(self, pretrain=setups)


def _read_encoders(document: Document, raw: Any) -> dict[str, Outside]:
    if not isinstance(raw, dict | None):
        raise document.error(("encoders",), "must map names to weights, such as `timm/NAME`")
    if misplaced := hints(Outside).keys() & (raw or {}):
        remedy = "Put it under an encoder's name, as in `stock: {source: timm/NAME}`"
        raise document.error(("encoders", min(misplaced)), f"is an encoder's field. {remedy}")
    encoders = {}
    for name, item, where in named(document, raw or {}, "encoders"):
        given = dict(item) if isinstance(item, dict) else {"source": item}
        weights = {field: given.pop(field, None) for field in ("source", "backbone")}
        given["source"] = read_source(document, weights, where)
        encoders[name] = read(document, Outside, given, where)
    return encoders


def _read_probe(document: Document, raw: Any) -> Probe:
    where = ("probe",)
    probe = read(document, Probe, with_names(document, raw, ["target", "others"], where), where)
    for name in ("others", "label_fractions", "labels_per_class", "evaluations", "at"):
        refuse_repeats(document, getattr(probe, name) or (), (*where, name))
    return probe


def _read_finetune(document: Document, raw: Any) -> tuple[Combination[Finetune], ...]:
    grid = [] if raw is None else read_grid(document, Finetune, raw, ("finetune",))
    for tune in grid:
        for name in ("label_fractions", "labels_per_class"):
            refuse_repeats(document, getattr(tune.value, name) or (), ("finetune", name))
        if flat := LABEL_FIELDS & tune.axes.keys():
            raise document.error(("finetune", min(flat)), "cannot be an axis. Remove the brackets")
    return tuple(grid)
