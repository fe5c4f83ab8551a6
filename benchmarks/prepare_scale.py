"""Time and memory of preparing synthetic images in ImageNet32's layout, at two sizes.

    python benchmarks/prepare_scale.py FOLDER

Needs 12 GB of disk in FOLDER, and leaves the larger prepared set in FOLDER/imagenet32.
"""

import argparse
import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

IMAGES_A_FILE = 128_000
PREPARE = """
import sys
from pathlib import Path
from data_prep.prepare import prepare
raw, out = map(Path, sys.argv[1:])
prepare("imagenet32", out, source=raw, downloads=raw)
"""


def write_batch(path: Path, count: int, random: np.random.Generator) -> None:
    """Noise around a level set by the class, so that there is something to learn."""
    labels = random.integers(1, 1001, count)
    rows = random.integers(0, 128, (count, 3072), dtype=np.uint8)
    rows += (labels % 128).astype(np.uint8)[:, None]
    np.savez(path, data=rows, labels=labels)


def memory_bytes(root: psutil.Process) -> int:
    """Anonymous and shared memory of a process tree: all that is not the page cache."""
    total = 0
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(OSError):  # It has just ended.
            status = Path(f"/proc/{process.pid}/status").read_text()
            total += sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s+(\d+) kB", status))) * 1024
    return total


def measure(raw: Path, out: Path) -> tuple[float, float, int]:
    """Wall seconds, CPU seconds and peak bytes of a fresh process, sampled every 20 ms."""
    before, start, peak = os.times(), time.perf_counter(), 0
    child = subprocess.Popen([sys.executable, "-c", PREPARE, raw, out])
    while child.poll() is None:
        peak = max(peak, memory_bytes(psutil.Process(child.pid)))
        time.sleep(0.02)
    if child.returncode:
        sys.exit("Preparing failed.")
    after = os.times()
    cpu = after.children_user + after.children_system
    return time.perf_counter() - start, cpu - before.children_user - before.children_system, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    out = folder / "imagenet32"
    if out.exists():
        parser.error(f"{out} exists. Remove it, or name another folder.")
    random = np.random.default_rng(0)
    for num_files in (1, 10):
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir(parents=True)
        with tempfile.TemporaryDirectory(dir=folder) as raw:
            for number in range(1, num_files + 1):
                write_batch(Path(raw, f"train_data_batch_{number}.npz"), IMAGES_A_FILE, random)
            write_batch(Path(raw, "val_data.npz"), 5000 * num_files, random)
            wall, cpu, peak = measure(Path(raw), out)
        images = num_files * IMAGES_A_FILE
        print(f"{images:>9,} images: {wall:.1f} s, {cpu:.1f} CPU s, peak {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
