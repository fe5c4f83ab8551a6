"""A study: the graph of a contrastive sweep, with the encoders and the tasks that it compares."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tradeoff.engine.graph import Graph
from tradeoff.engine.sweep import Pins
from tradeoff.study.encoders import EncoderPlan
from tradeoff.study.leaks import Leak
from tradeoff.study.sections.setups import Setup
from tradeoff.study.sections.sweep import Sections
from tradeoff.study.sources import DatasetInfo
from tradeoff.study.tasks import TaskPlan


class Study(Graph):
    """What every kind of step may read of the whole. `graph.ExpandedStudy` fills it in."""

    sweep: Sections
    pins: Pins
    tasks: Sequence[TaskPlan]
    """The target first."""
    datasets: Mapping[str, DatasetInfo]
    """The sources of the mixtures, by name."""
    starts: Mapping[Setup, list[EncoderPlan]]
    """What each setup starts from: its `init`, or an untrained encoder for each seed."""
    pretrained: Sequence[EncoderPlan]
    outside: Sequence[EncoderPlan]
    baselines: Sequence[EncoderPlan]
    joined: Mapping[Setup | None, Mapping[str, list[EncoderPlan]]]
    """Under each setup, or None in a sweep with none: each joined encoder's plans, by seed."""
    scratch: Sequence[EncoderPlan]
    """The network that learns from the labels alone, if the sweep has it."""
    leaks: list[Leak]
    search: object | None
    """The `search` kind's own plan, if the sweep has a search."""
    found: Mapping[str, np.ndarray]
    """The percent of each of the search's sources in the mixtures that it found."""

    @property
    def parts(self) -> list[EncoderPlan]:
        """The networks of every `split`, which are read only side by side."""
        joined = (
            plan for each in self.joined.values() for plans in each.values() for plan in plans
        )
        members = (member for plan in joined for member in plan.members if member.setup)
        return [each for each in members if each.columns["mixture"] not in self.sweep.mixtures]

    def mixture_sizes(self) -> list[dict[str, Any]]:
        rows = [
            {"mixture": plan.columns["mixture"], "images": plan.images}
            | {"distinct_images": plan.distinct_images, "updates": plan.updates}
            | {"passes": plan.passes}
            for plan in [*self.pretrained, *self.parts]
            if plan.columns["seed"] == self.sweep.seeds[0]
        ]
        return list({repr(row): row for row in rows}.values())
