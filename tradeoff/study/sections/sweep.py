"""The sections of a sweep file on images."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self, cast

from data_prep.catalog import MIN_IMAGE_SIZE
from tradeoff.config.document import Document, Where
from tradeoff.config.reading import Combination, read, read_grid, refuse_repeats
from tradeoff.data.order import Source
from tradeoff.engine.sweep import Pins, Sweep
from tradeoff.evaluation.kinds import Metric
from tradeoff.evaluation.ways import WAYS
from tradeoff.fields import Limits
from tradeoff.observer import Observer
from tradeoff.specs import hints
from tradeoff.store.datasets import Dataset
from tradeoff.store.store import Store
from tradeoff.study import copies
from tradeoff.study.sections.finetune import Finetune, scratch_budgets
from tradeoff.study.sections.joined import Joined, Split, read_joined
from tradeoff.study.sections.mixtures import (
    Search,
    named,
    read_mixtures,
    read_search,
    with_names,
)
from tradeoff.study.sections.outside import card_of, pin_weights, read_source
from tradeoff.study.sections.probe import Probe
from tradeoff.study.sections.setups import Setup, read_pretrain

UNTRAINED, INITIAL, SCRATCH = "untrained", "initial", "scratch"
LABEL_FIELDS = {"label_fractions", "labels_per_class", "label_draws", "outside", "recipe"}
LABEL_FIELDS |= {"scratch", "scratch_epochs"}
"""The fields of `finetune` that choose what is fine-tuned, and not how."""


@dataclass(frozen=True)
class Outside:
    """An encoder from outside the sweep, which is scored beside its own."""

    source: str
    """The weights' name, as `read_source` gives it."""
    image_size: Annotated[int, Limits(ge=MIN_IMAGE_SIZE, le=1024)] | None = None
    """By default the encoder's own."""


@dataclass(frozen=True, kw_only=True)
class Sections(Sweep):
    """What the file says. `graph.ContrastiveSweep` adds what it expands to."""

    kind = "contrastive"
    findings = "tradeoff.study.findings:findings"
    keys = ("mixtures", "search", "pretrain", "probe", "finetune", "encoders", "joined")
    result_columns = (
        *("mixture", "method", "backbone", "seed", "encoder", "evaluation", "task"),
        *("label_fraction", "label_draw", "num_labels", "num_test"),
        *("accuracy", "balanced_accuracy", "val_accuracy", "collapsed", "init", "progress"),
        *("val_balanced_accuracy", "num_test_left_out", "readout"),
        *("metric", "score", "val_score"),
    )
    rivals = (("epochs", "steps"), ("label_fractions", "labels_per_class"))

    mixtures: Mapping[str, tuple[Source, ...]]
    """With the baselines that the sweep adds. A Study's own copy also has what a search found."""
    search: Search | None
    pretrain: tuple[Setup, ...]
    probe: Probe
    finetune: tuple[Combination[Finetune], ...]
    encoders: Mapping[str, Outside]
    joined: Mapping[str, Joined]

    @classmethod
    def read_own(cls, document: Document, raw: Mapping[str, Any]) -> dict[str, Any]:
        probe, search = _read_probe(document, raw.get("probe")), None
        if "search" in document.tree:
            search = read_search(document, raw.get("search"), probe)
        encoders = _read_encoders(document, raw.get("encoders"))
        trains = bool({"mixtures", "search", "pretrain"} & document.tree.keys())
        finetune = _read_finetune(document, raw.get("finetune"))
        if not (trains or encoders or probe.baselines):
            trains = not _is_scratch_alone(document, probe, finetune)
        listed = raw.get("mixtures")
        mixtures = read_mixtures(document, listed, search, probe.target) if trains else {}
        setups = tuple(
            setup
            if isinstance(setup.backbone, str)
            else setup.completed(setup.backbone, setup.backbone.image_size, document)
            for setup in (read_pretrain(document, raw.get("pretrain")) if trains else ())
        )
        baselines = {UNTRAINED, *(INITIAL for setup in setups if setup.init)}
        baselines |= set(search.names if search else ())
        members = [*mixtures, *encoders, *probe.baselines, *(search.names if search else ())]
        members += sorted({INITIAL if setup.init else UNTRAINED for setup in setups})
        baselines |= {SCRATCH for tune in finetune if tune.value.scratch}
        joined = read_joined(document, raw.get("joined"), mixtures, members, baselines)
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
            "finetune": finetune,
            "joined": joined,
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
        tunings = sum(
            len(p.value.budgets(self.probe)) * p.value.num_draws(self.probe) for p in self.finetune
        )
        subsets = sum(s.needs_subset for sources in self.mixtures.values() for s in sources)
        starts = len({(str(s.backbone), s.init, s.given.image_size) for s in self.pretrain})
        search = self.search
        found, tried = (search.confirm, search.trials + search.full_runs) if search else (0, 0)
        pooled = any(WAYS[name].reads_pool for name in self.probe.evaluations)
        a_task = 2 + 2 * pooled + len(self.probe.by_step)
        probed, trained = (
            1 + a_task * len(self.tasks),
            (len(self.mixtures) + found) * len(self.pretrain),
        )
        judges, early = len(list(self._picked())), (1 + a_task) * len(self.probe.earlier)
        a_seed = subsets + judges + trained * (probed + early + tunings) + starts * probed
        parts = sum(len(each.parts) for each in self.joined.values() if isinstance(each, Split))
        a_seed += (len(self.joined) + parts) * max(1, len(self.pretrain)) * probed
        references = len(self.encoders) + len(self.probe.baselines) + 1
        return (
            len(self.seeds) * a_seed
            + references * (probed + tunings)
            + tried * (1 + len(self.tasks))
        )

    @property
    def outside_weights(self) -> dict[str, Where]:
        inits = {setup.init: (*setup.where, "init") for setup in self.pretrain if setup.init}
        listed = {given.source: ("encoders", name) for name, given in self.encoders.items()}
        judges = {s.by: (*where, "by") for s, where in self._picked() if s.by and "/" in s.by}
        return judges | listed | inits

    def pin(
        self,
        store: Store,
        observer: Observer | None = None,
        versions: Mapping[str, Dataset] | None = None,
    ) -> Pins:
        """Fixes the versions of the data sets and the weights that a run will use.

        The first time, it also searches those versions for copies.
        """
        datasets = {name: found for name in self.datasets if (found := store.datasets.get(name))}
        datasets |= versions or {}
        for dataset in datasets.values():
            store.datasets.check(dataset)
        weights = {
            source: pin_weights(source, where, self.document, store)
            for source, where in self.outside_weights.items()
        }
        tasks = [datasets[name] for name in self.tasks if name in datasets]
        tasks = [dataset for dataset in tasks if dataset.manifest.classes]
        names = {source.dataset for sources in self.mixtures.values() for source in sources}
        sources = [d.same_images_as or d for name, d in datasets.items() if name in names]
        copied = copies.find_all(store, tasks, sources, observer or Observer())
        leaking = {source for (_, source), pairs in copied.items() if pairs.size} & names
        labels = {d.name: copies.source_labels(store, d) for d in sources if d.name in leaking}
        read = {dataset.name: copies.read_task(store, dataset) for dataset in tasks}
        return Pins(datasets, weights, read, copied, labels)

    def completed(self, pins: Pins) -> Self:
        """The card of given weights has the backbone and size of a setup that starts there."""

        def complete(setup: Setup) -> Setup:
            if not isinstance(setup.backbone, str):
                return setup
            card = card_of(pins.weights[setup.backbone])
            assert card is not None
            return setup.completed(card.backbone, card.image_size, self.document)

        setups = tuple(map(complete, self.pretrain))
        probe, target = self.probe, pins.tasks.get(self.probe.target)
        if target and probe.metric == Probe.metric:  # The default is that of the kind of label.
            probe = replace(probe, metric=cast(Metric, target.metric))
        is_same = (setups, probe) == (self.pretrain, self.probe)
        return self if is_same else replace(self, pretrain=setups, probe=probe)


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
    for name in ("others", "label_fractions", "labels_per_class", "evaluations", "baselines", "at"):
        refuse_repeats(document, getattr(probe, name) or (), (*where, name))
    return probe


def _is_scratch_alone(
    document: Document, probe: Probe, finetune: Sequence[Combination[Finetune]]
) -> bool:
    """For a sweep with no encoder to probe. `scratch` must then be a candidate at every budget."""
    trained = scratch_budgets(finetune, probe)
    if trained and (probe.decide_by != "best" or not trained >= set(probe.budgets)):
        problem = "is this sweep's only model. So set `decide_by: best` under `probe`, and give "
        raise document.error(("finetune", "scratch"), problem + "`finetune` all of its budgets")
    return bool(trained)


def _read_finetune(document: Document, raw: Any) -> tuple[Combination[Finetune], ...]:
    grid = [] if raw is None else read_grid(document, Finetune, raw, ("finetune",))
    for tune in grid:
        for name in ("label_fractions", "labels_per_class"):
            refuse_repeats(document, getattr(tune.value, name) or (), ("finetune", name))
        if flat := LABEL_FIELDS & tune.axes.keys():
            raise document.error(("finetune", min(flat)), "cannot be an axis. Remove the brackets")
    return tuple(grid)
