"""Views of whole photographs at 224 pixels, beside torchvision with PIL on the same cores.

Usage: python benchmarks/photos.py FOLDER [--threads N] [--copies 1 20]
"""

import argparse
import io
import multiprocessing
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
import torch
from PIL import Image
from torchvision import transforms as T

from data_prep.images.photos import ScratchPhotos
from data_prep.options import Options
from data_prep.prepare import prepare
from tradeoff.bench import timing
from tradeoff.data.augment import MEAN, STD, Augment
from tradeoff.data.beton import Beton
from tradeoff.data.cutting import CuttingFeed
from tradeoff.data.mixture import Mixture
from tradeoff.data.order import SampleOrder
from tradeoff.data.views import Crops, Views
from tradeoff.training.hardware import keep_freed_memory

SIZE, BATCH_SIZE, BATCHES = 224, 64, 3
VIEWS = Views((Crops(2, SIZE, Augment()),), are_cut=True)
CROP = [T.RandomResizedCrop(SIZE, (0.2, 1.0))]
COLOURS = [
    *(T.RandomHorizontalFlip(), T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8)),
    *(T.RandomGrayscale(0.2), T.ToTensor(), T.Normalize(MEAN, STD)),
]


def our_batches(beton: Beton, threads: int, count: int, whole: bool) -> Iterator[object]:
    order = SampleOrder((len(beton),), None, BATCH_SIZE, 0)
    feed = CuttingFeed(Mixture.whole(beton, SIZE), order, VIEWS.crops, timing.CPU, threads)
    for step, (images, _) in enumerate(feed(0, count)):
        draws = torch.from_numpy(VIEWS.draw(BATCH_SIZE, SIZE, 0, step))
        yield VIEWS.make(images, draws) if whole else images


def ours(beton: Beton, threads: int, whole: bool) -> timing.Side:
    return timing.Side(
        lambda: 2 * BATCH_SIZE * sum(1 for _ in our_batches(beton, threads, BATCHES, whole))
    )


def theirs(jpegs: list[bytes], threads: int, steps: list) -> timing.Side:
    """Each file is in memory, and is decoded once for its two views."""
    view = T.Compose(steps)

    def collate(rows: list[int]) -> list[torch.Tensor]:
        images = [Image.open(io.BytesIO(jpegs[row % len(jpegs)])).convert("RGB") for row in rows]
        return [torch.stack([view(image) for image in images]) for _ in range(2)]

    loader = torch.utils.data.DataLoader(
        range(BATCHES * BATCH_SIZE),
        BATCH_SIZE // threads,
        collate_fn=collate,
        num_workers=threads * (threads > 1),
        persistent_workers=threads > 1,
    )
    return timing.Side(lambda: sum(2 * len(views[0]) for views in loader))


def memory_gb(path: Path) -> float:
    """The most that a fresh process holds beyond the page cache, over 20 batches."""
    torch.set_num_threads(1)
    sizes = (psutil.Process().memory_info() for _ in our_batches(Beton(path), 1, 20, False))
    return max(size.rss - size.shared for size in sizes) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--copies", type=int, nargs="*", default=[1, 20])
    given = parser.parse_args()
    from data_prep.output.beton import write_split

    with tempfile.TemporaryDirectory() as scratch:
        out, options = Path(scratch), Options(unlabeled=True, keep_aspect=True)
        prepare("photos", out, source=given.folder, size=SIZE, options=options, downloads=out)
        beton = Beton(out / "train.beton")
        stored = [beton.jpeg(row) for row in range(len(beton))]
        originals = [path.read_bytes() for path in sorted(given.folder.rglob("*.jpg"))]
        torch.set_num_threads(given.threads)
        keep_freed_memory()
        for name, steps in (("crops", [*CROP, T.PILToTensor()]), ("whole views", CROP + COLOURS)):
            sides = {
                "ours": ours(beton, given.threads, name != "crops"),
                "torchvision, stored JPEGs": theirs(stored, given.threads, steps),
                "torchvision, original files": theirs(originals, given.threads, steps),
            }
            for side, rounds in timing.alternate(sides, 3).items():
                spread = f"{min(rounds.rates):,.0f} to {max(rounds.rates):,.0f}"
                print(f"{name}, {side}: {rounds.median:,.0f} views/s ({spread})")
        for copies in given.copies:
            with (out / "jpegs").open("wb") as file:
                photos = ScratchPhotos.write(file, stored * copies, SIZE)
            path = out / f"{copies}.beton"
            size = write_split(path, photos, np.full(len(photos), -1), 0).beton.num_bytes
            with multiprocessing.get_context("spawn").Pool(1) as fresh:
                memory = fresh.apply(memory_gb, [path])
            share = size / (len(photos) * 3 * SIZE**2)
            print(f"{len(photos):,} photographs: {share:.1%} of raw pixels, {memory:.2f} GB in use")


if __name__ == "__main__":
    main()
