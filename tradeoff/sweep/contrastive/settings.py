"""Reading a contrastive sweep."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from data_prep.catalog import canonical_name
from tradeoff.data.settings import Source
from tradeoff.evaluation.settings import Finetune, Probe
from tradeoff.store.store import Store
from tradeoff.sweep.base import Pins, Sweep
from tradeoff.sweep.contrastive.outside import Outside, pin_outside, read_outside
from tradeoff.sweep.contrastive.pretrain import Pretrain, read_pretrain
from tradeoff.sweep.document import Document, Where
from tradeoff.sweep.graph import Graph
from tradeoff.sweep.reading import Point, as_list, read, read_grid, read_name, refuse_repeats

UNTRAINED = "untrained"
LABEL_FIELDS = {"label_fractions", "labels_per_class", "label_draws"}
"""The fields of `finetune` that choose its labels, and not how it trains."""


@dataclass(frozen=True, kw_only=True)
class ContrastiveSweep(Sweep):
    kind = "contrastive"
    keys = ("mixtures", "pretrain", "probe", "finetune", "encoders")
    step_kinds = ("subset", "pretrain", "probe", "finetune")
    result_columns = (
        *("mixture", "method", "backbone", "seed", "encoder", "evaluation", "task"),
        *("label_fraction", "label_draw", "num_labels", "num_test"),
        *("accuracy", "balanced_accuracy", "val_accuracy", "collapsed"),
    )
    rivals = (("epochs", "steps"), ("label_fractions", "labels_per_class"))

    mixtures: Mapping[str, tuple[Source, ...]]
    pretrain: tuple[Pretrain, ...]
    probe: Probe
    finetune: tuple[Point[Finetune], ...]
    encoders: Mapping[str, Outside]

    @classmethod
    def read_own(cls, document: Document, raw: Mapping[str, Any]) -> dict[str, Any]:
        mixtures = _read_mixtures(document, raw.get("mixtures"))
        encoders = read_outside(document, raw.get("encoders"))
        for section, names in (("mixtures", mixtures), ("encoders", encoders)):
            for name in names:
                if name.lower() == UNTRAINED or (name in mixtures and section == "encoders"):
                    raise document.error((section, name), "this name is taken. Choose another")
        if document.tree.get("finetune", {}) is None:
            raise document.error(
                ("finetune",), "is empty. Write `{}` for the defaults, or remove it"
            )
        return {
            "mixtures": mixtures,
            "pretrain": read_pretrain(document, raw.get("pretrain")),
            "probe": _read_probe(document, raw.get("probe")),
            "finetune": _read_finetune(document, raw.get("finetune")),
            "encoders": encoders,
        }

    @property
    def tasks(self) -> tuple[str, ...]:
        return (self.probe.target, *self.probe.others)

    @property
    def datasets(self) -> list[str]:
        sources = [source.dataset for sources in self.mixtures.values() for source in sources]
        return list(dict.fromkeys([*sources, *self.tasks]))

    def max_steps(self) -> int:
        tunings = sum(len(p.value.budgets(self.probe)) * p.value.label_draws for p in self.finetune)
        subsets = sum(s.needs_subset for sources in self.mixtures.values() for s in sources)
        untrained = len({(p.backbone.name, p.given.image_size) for p in self.pretrain})
        probed, trained = 1 + len(self.tasks), len(self.mixtures) * len(self.pretrain)
        a_seed = subsets + trained * (probed + tunings) + untrained * probed
        return len(self.seeds) * a_seed + len(self.encoders) * probed

    def pin(self, store: Store) -> Pins:
        datasets = {name: store.datasets.get(name) for name in self.datasets}
        weights = {n: pin_outside(e, n, self.document, store) for n, e in self.encoders.items()}
        return Pins(
            {name: found for name, found in datasets.items() if found},
            {name: found for name, found in weights.items() if found},
        )

    def expand(self, pins: Pins) -> Graph:
        from tradeoff.sweep.contrastive.expand import Study

        return Study(self, pins).graph()


def _read_mixtures(document: Document, raw: Any) -> dict[str, tuple[Source, ...]]:
    if not isinstance(raw, dict) or not raw:
        problem = "must map each mixture's name to its sources, as in `plus-svhn: [cifar10, svhn]`"
        raise document.error(("mixtures",), problem)
    return {
        read_name(document, name, ("mixtures", name)): _read_sources(
            document, items, ("mixtures", name)
        )
        for name, items in raw.items()
    }


def _read_sources(document: Document, raw: Any, where: Where) -> tuple[Source, ...]:
    if not raw:
        raise document.error(where, "has no sources. List at least one data set")
    sources = []
    for index, item in enumerate(as_list(raw)):
        here = (*where, index) if isinstance(raw, list) else where
        given = item if isinstance(item, dict) else {"dataset": item}
        sources.append(
            read(document, Source, _with_names(document, given, ["dataset"], here), here)
        )
    refuse_repeats(document, [source.dataset for source in sources], where)
    if len({source.weight is None for source in sources}) > 1:
        raise document.error(where, "give a `weight` to every source, or to none")
    return tuple(sources)


def _read_probe(document: Document, raw: Any) -> Probe:
    where = ("probe",)
    probe = read(document, Probe, _with_names(document, raw, ["target", "others"], where), where)
    for name in ("others", "label_fractions", "labels_per_class", "evaluations"):
        refuse_repeats(document, getattr(probe, name) or (), (*where, name))
    return probe


def _read_finetune(document: Document, raw: Any) -> tuple[Point[Finetune], ...]:
    points = [] if raw is None else read_grid(document, Finetune, raw, ("finetune",))
    for point in points:
        for name in ("label_fractions", "labels_per_class"):
            refuse_repeats(document, getattr(point.value, name) or (), ("finetune", name))
        if flat := LABEL_FIELDS & point.axes.keys():
            raise document.error(("finetune", min(flat)), "cannot be an axis. Remove the brackets")
    return tuple(points)


def _with_names(document: Document, raw: Any, fields: list[str], where: Where) -> Any:
    """`raw` with the data sets in `fields` spelt as the store spells them."""

    def spell(value: Any, here: Where) -> Any:
        if isinstance(value, list):
            return [spell(item, here) for item in value]
        if isinstance(value, str) and "," in value:
            raise document.error(here, f"put a list in brackets: [{value}]")
        return read_name(document, canonical_name(value), here) if isinstance(value, str) else value

    if not isinstance(raw, dict):
        return raw
    return raw | {name: spell(raw[name], (*where, name)) for name in fields if name in raw}
