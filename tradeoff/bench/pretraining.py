"""The pre-training rows: the product's own loop and feed, against a stock and a tuned baseline."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from itertools import islice, repeat
from typing import Any

import numpy as np
from torch import nn

from tradeoff.bench import plain, timing
from tradeoff.bench.images import IMAGE_SIZE
from tradeoff.data.augment import Augment
from tradeoff.data.feed import Batch, Feed
from tradeoff.data.mixture import Mixture
from tradeoff.data.order import SampleOrder
from tradeoff.models.backbones import named
from tradeoff.models.build import build_backbone, build_method, count_features
from tradeoff.models.methods import MethodSpec
from tradeoff.training import clock
from tradeoff.training.accelerate import STEPS_BEFORE_CAPTURE, FastStep
from tradeoff.training.hardware import Hardware
from tradeoff.training.loop import Trainer
from tradeoff.training.recipe import Recipe
from tradeoff.training.step import TrainStep

METHODS = {
    "moco_v2": MethodSpec("moco_v2", {"symmetric": True}),
    "simsiam": MethodSpec("simsiam", {}),
}
LONG_RUN = 100_000


@dataclass(frozen=True)
class Setup:
    hardware: Hardware
    backbone: str
    batch_size: int
    steps: int
    """In one round."""
    rounds: int
    compiled: bool

    @property
    def recipe(self) -> Recipe:
        return Recipe(
            self.batch_size, IMAGE_SIZE, 0.003, 0, 0.9, 5e-4, Augment(), 0, steps=LONG_RUN
        )


class OurLoop:
    def __init__(self, name: str, mixture: Mixture, setup: Setup) -> None:
        backbone, self.setup = build_backbone(named(setup.backbone), 0), setup
        method = build_method(METHODS[name], backbone, setup.recipe)
        fast = FastStep(TrainStep(method, setup.recipe, setup.hardware), setup.compiled)
        self.trainer = Trainer(fast, setup.recipe, LONG_RUN)
        order = SampleOrder(mixture.sizes, None, setup.batch_size, 0)
        self.feeds = {
            kind: Feed(mixture, order, setup.hardware.device, resident)(0, LONG_RUN)
            for kind, resident in (("resident", True), ("streamed", False))
        }
        self._steps_an_epoch = order.steps_per_epoch

    def train(self, steps: int, batches: Iterable[Batch] | None = None) -> int:
        self.trainer.run(lambda start, stop: islice(batches or self.feeds["resident"], steps))
        return steps * self.setup.batch_size

    def input_share(self, kind: str, pairs_a_second: float) -> float:
        """The share of a step that its input costs, over two epochs and their chunks.

        A GPU shows it as the slowdown against one batch used over and over. A CPU is too slow for
        that many steps, so there it is the feed's whole time, as if none of it overlapped.
        """
        feed, device, steps = self.feeds[kind], self.setup.hardware.device, 2 * self._steps_an_epoch
        if device.type == "cuda":
            same = repeat(next(feed))
            unfed, fed = (
                clock.seconds(partial(self.train, steps, b), device) for b in (same, feed)
            )
            return max(0, 1 - unfed / fed)
        reading = clock.seconds(lambda: deque(islice(feed, steps), maxlen=0))
        return reading * pairs_a_second / (steps * self.setup.batch_size)


def baseline_name() -> str:
    return f"lightly {version('lightly')}" if find_spec("lightly") else "plain torchvision loop"


def compare(
    name: str, images: np.ndarray, mixture: Mixture, setup: Setup, matmul_flops: float
) -> list[dict[str, Any]]:
    device, cuda = setup.hardware.device, setup.hardware.device.type == "cuda"
    warm_up, loops = STEPS_BEFORE_CAPTURE + 2 if cuda else 1, dict[str, Any]()
    starting: dict[str, float] = {}

    def start(kind: str, build: Callable[[], Any]) -> None:
        loops[kind] = build()
        starting[kind] = clock.seconds(lambda: loops[kind].train(warm_up), device)

    builders: dict[str, Callable[[], Any]] = {
        "ours": partial(OurLoop, name, mixture, setup),
        **baselines_for(name, images, setup),
    }
    peaks = {kind: timing.peak_gb(partial(start, kind, b), device) for kind, b in builders.items()}
    ours: OurLoop = loops.pop("ours")
    # On a GPU the views are the bottleneck, and those made while another side ran come for free.
    lead_in = plain.PREFETCH * plain.num_cores() if cuda else 0
    sides = {"ours": timing.Side(lambda: ours.train(setup.steps))}
    for kind, loop in loops.items():
        sides[kind] = timing.Side(partial(loop.train, setup.steps), partial(loop.train, lead_in))
    rates = timing.alternate(sides, setup.rounds, device)

    fast, speed = ours.trainer.fast_step, rates["ours"].median
    flops = speed * setup.recipe.flops_an_image(named(setup.backbone), METHODS[name].settings)
    details = {
        "backbone": setup.backbone,
        "batch_size": setup.batch_size,
        "compiled": fast.compiled,
        "cuda_graph": fast.replay is not None,
        "compile_seconds": starting["ours"] - warm_up * setup.batch_size / speed
        if fast.compiled
        else 0,
        "flops_per_second": flops,
        "matmul_share": flops / matmul_flops,
        "input_wait": {kind: ours.input_share(kind, speed) for kind in ours.feeds},
    }
    styles = {"stock": "fp32", "tuned": f"{setup.hardware.precision}, channels-last"}
    return [
        timing.row(
            f"{name}/{kind}", "pairs/s", rates["ours"], rates[kind], f"{baseline_name()}, {style}"
        )
        | {"ours_peak_gb": peaks["ours"], "baseline_peak_gb": peaks[kind]}
        | details
        for kind, style in styles.items()
    ]


def baselines_for(
    name: str, images: np.ndarray, setup: Setup
) -> dict[str, Callable[[], plain.PlainLoop]]:
    """Tuned uses our precision: without native bf16, emulating it would only slow it down."""
    view = plain.pil_view(setup.recipe.augment, IMAGE_SIZE)
    if find_spec("lightly"):
        from tradeoff.bench.with_lightly import lightly_view

        view = lightly_view(IMAGE_SIZE)
    cuda, fp32 = setup.hardware.device.type == "cuda", replace(setup.hardware, precision="fp32")
    views = plain.TwoViews(images, view)
    batches = plain.endless_batches(views, setup.batch_size, plain.num_cores(), cuda)
    return {
        "stock": lambda: plain.PlainLoop(_model(name, setup), batches, setup.recipe, fp32),
        "tuned": lambda: plain.PlainLoop(
            _model(name, setup), batches, setup.recipe, setup.hardware, True
        ),
    }


def _model(name: str, setup: Setup) -> nn.Module:
    backbone = build_backbone(named(setup.backbone), 0)
    if find_spec("lightly"):
        from tradeoff.bench.with_lightly import MODELS

        return MODELS[name](backbone, count_features(backbone, IMAGE_SIZE))
    options = METHODS[name].options | ({"bn_groups": 1} if name == "moco_v2" else {})
    return plain.PlainMethod(build_method(MethodSpec(name, options), backbone, setup.recipe))
