"""Which encoders may be compared: those of one setup, beside their references."""

from collections import defaultdict
from dataclasses import dataclass, field

from tradeoff.study.encoders import EncoderPlan
from tradeoff.study.plan import Study
from tradeoff.study.sections.setups import Setup


@dataclass(frozen=True, eq=False)
class Entry:
    """A line of a table: a mixture, the start of pre-training, or a frozen encoder."""

    name: str
    encoders: tuple[EncoderPlan, ...]
    """In the order of the sweep's seeds. Weights from outside have just one."""

    @property
    def identity(self) -> tuple[str, ...]:
        """Its encoders' keys, which are the same for two names of one mixture."""
        return tuple(plan.step.key for plan in self.encoders)


@dataclass(frozen=True, eq=False)
class Panel:
    """The entries of one setup. Nothing is ever averaged across panels."""

    title: str
    mixtures: list[Entry]
    references: list[Entry]
    """What needs no pre-training: its start, outside encoders, baselines, and those joined."""
    joined: list[Entry] = field(default_factory=list)
    """The joined encoders that have a pre-trained member."""
    scratch: list[Entry] = field(default_factory=list)
    """The network that learns from the labels alone, which is never probed."""

    @property
    def start(self) -> Entry | None:
        """The entry that pre-training starts from. None in a sweep of frozen encoders alone."""
        return self.references[0] if self.mixtures else None

    @property
    def entries(self) -> list[Entry]:
        """All that are probed."""
        return [*self.mixtures, *self.joined, *self.references]

    @property
    def trainable(self) -> list[Entry]:
        """All that may be fine-tuned."""
        return [*self.entries, *self.scratch]

    def entry(self, name: str) -> Entry:
        return next(entry for entry in self.entries if entry.name == name)


def find_panels(study: Study) -> list[Panel]:
    sweep, trained = study.sweep, defaultdict(list)
    for plan in study.pretrained:
        trained[plan.setup, plan.columns["mixture"]].append(plan)

    def entry(plans: list[EncoderPlan]) -> Entry:
        return Entry(plans[0].columns["mixture"], tuple(plans))

    backbones = {setup.network.label for setup in sweep.pretrain if "init" not in setup.axes}
    backbones |= {setup.network.label for setup in sweep.pretrain if not setup.init}
    frozen = [entry([plan]) for plan in (*study.outside, *study.baselines)]
    scratch = [entry([plan]) for plan in study.scratch]

    def panel(setup: Setup | None) -> Panel:
        joined = [entry(plans) for plans in study.joined[setup].values()]
        pairs = [each for each in joined if each.encoders[0].needs_pretraining]
        references = [*frozen, *(each for each in joined if each not in pairs)]
        if setup is None:
            return Panel("frozen encoders", [], references, [], scratch)
        mixtures = [entry(trained[setup, name]) for name in sweep.mixtures]
        references = [entry(study.starts[setup]), *references]
        return Panel(_title(setup, len(backbones) > 1), mixtures, references, pairs, scratch)

    return [panel(setup) for setup in sweep.pretrain or [None]]


def _title(setup: Setup, with_backbone: bool) -> str:
    backbone = [setup.network.label] if with_backbone else []
    axes = [f"{name}={value}" for name, value in setup.axes.items()]
    return ", ".join([setup.method.label, *backbone, *axes])
