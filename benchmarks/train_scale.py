"""Memory, time and waiting for input when the mixture is too large to be resident.

    python benchmarks/train_scale.py BETON...

Trains `resnet_tiny`, whose short step is the hardest to keep fed, on the betons as one mixture.
"""

import argparse
import threading
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from tradeoff.data.augment import Augment
from tradeoff.data.beton import Beton
from tradeoff.data.feed import Batch, Feed
from tradeoff.data.mixture import Mixture
from tradeoff.data.order import SampleOrder
from tradeoff.models.backbones import named
from tradeoff.models.build import build_backbone, build_method
from tradeoff.models.settings import MethodSpec
from tradeoff.training.accelerate import FastStep
from tradeoff.training.hardware import Hardware, keep_freed_memory
from tradeoff.training.loop import Trainer
from tradeoff.training.recipe import Recipe
from tradeoff.training.step import TrainStep


class TimedFeed:
    """Counts how long the loop waits for its batches."""

    def __init__(self, feed: Feed) -> None:
        self.batches, self.waited = feed(0, 10**9), 0.0

    def __iter__(self) -> Iterator[Batch]:
        while True:
            start = time.perf_counter()
            batch = next(self.batches)
            self.waited += time.perf_counter() - start
            yield batch


def watch_memory(samples: list[int]) -> None:
    """Anonymous memory, which leaves out the page cache."""
    while True:
        status = Path("/proc/self/status").read_text()
        samples.append(1024 * int(status.split("RssAnon:")[1].split()[0]))
        time.sleep(0.05)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("betons", nargs="+", type=Path)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--resident", action=argparse.BooleanOptionalAction)
    given, samples = parser.parse_args(), list[int]()
    threading.Thread(target=watch_memory, args=(samples,), daemon=True).start()
    keep_freed_memory()

    started, hardware = time.perf_counter(), Hardware.detect(False)
    mixture = Mixture([(b, np.arange(len(b))) for b in map(Beton, given.betons)], 32)
    order = SampleOrder(mixture.sizes, None, 64, 0)
    feed = TimedFeed(Feed(mixture, order, hardware.device, given.resident))
    next(iter(feed))
    recipe = Recipe(64, 32, 0.02, 0.05, 0.9, 5e-4, Augment(), 0, steps=given.steps)
    method = build_method(
        MethodSpec("moco_v2", {}), build_backbone(named("resnet_tiny"), 0), recipe
    )
    trainer = Trainer(FastStep(TrainStep(method, recipe, hardware)), recipe, given.steps)
    opening, feed.waited = time.perf_counter() - started, 0
    seconds = trainer.run(lambda start, stop: islice(feed, stop - start)).seconds
    print(
        f"{len(mixture):,} images: opened in {opening:.1f} s, {given.steps} steps in {seconds:.1f} "
        f"s, {feed.waited / seconds:.2%} of it waiting, peak {max(samples) / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    main()
