"""Which encoders may be compared: those of one grid point, beside their references."""

from collections import defaultdict
from dataclasses import dataclass

from tradeoff.sweep.contrastive.arms import Arm
from tradeoff.sweep.contrastive.expand import Study
from tradeoff.sweep.contrastive.pretrain import Pretrain
from tradeoff.sweep.contrastive.settings import UNTRAINED


@dataclass(frozen=True, eq=False)
class Entry:
    """A mixture, the untrained baseline or an outside encoder."""

    name: str
    arms: tuple[Arm, ...]
    """In the order of the sweep's seeds. An outside encoder has just one."""

    @property
    def identity(self) -> tuple[str, ...]:
        """The same for two names of one mixture."""
        return tuple(arm.step.key or arm.step.id for arm in self.arms)


@dataclass(frozen=True, eq=False)
class Panel:
    """One method, backbone and recipe. Nothing is ever averaged across panels."""

    title: str
    mixtures: list[Entry]
    references: list[Entry]
    """The untrained baseline, then the outside encoders."""

    @property
    def entries(self) -> list[Entry]:
        return [*self.mixtures, *self.references]

    def entry(self, name: str) -> Entry:
        return next(entry for entry in self.entries if entry.name == name)


def find_panels(study: Study) -> list[Panel]:
    sweep = study.sweep
    groups: dict[tuple[object, str], list[Arm]] = defaultdict(list)
    for arm in study.arms:
        groups[_place(arm), arm.columns["mixture"]].append(arm)

    def entry(place: object, name: str) -> Entry:
        return Entry(name, tuple(groups[place, name]))

    several_backbones = len({point.backbone.name for point in sweep.pretrain}) > 1
    return [
        Panel(
            _title(point, several_backbones),
            [entry(id(point), name) for name in sweep.mixtures],
            [
                entry((point.backbone.name, point.given.image_size), UNTRAINED),
                *(entry(None, name) for name in sweep.encoders),
            ],
        )
        for point in sweep.pretrain
    ]


def _place(arm: Arm) -> object:
    if arm.pretrain:
        return id(arm.pretrain)
    if arm.columns["mixture"] == UNTRAINED:
        return arm.columns["backbone"], arm.step.settings["image_size"]
    return None


def _title(point: Pretrain, with_backbone: bool) -> str:
    backbone = [point.backbone.name] if with_backbone else []
    axes = [f"{name}={value}" for name, value in point.axes.items()]
    return ", ".join([point.method.label, *backbone, *axes])
