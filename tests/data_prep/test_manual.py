"""The examples of docs/data.md run, in order."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from typer.testing import CliRunner

from tests.data_prep.layouts import write
from tradeoff.cli.main import app


@pytest.mark.slow
def test_every_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, rows = np.random.default_rng(0), ["file,species,site"]
    for n in range(24):
        kind, image = ("cat", "dog")[n % 2], rng.integers(0, 256, (32, 40, 3), np.uint8)
        for path in (f"pets/{kind}/{n}", f"birds/{n}", f"tiles/{kind}/scene{n % 8}_{n}"):
            Image.fromarray(image).save(write(tmp_path / f"{path}.jpg", b""))
        bands = rng.integers(0, 3000, (5, 32, 32), np.uint16)
        tifffile.imwrite(write(tmp_path / f"fields/{n}.tif", b""), bands)
        rows.append(f"{n}.jpg,{kind},{n % 8}")
    Image.fromarray(image).save("birds/0_thumb.jpg")
    Image.fromarray(~image).save(write(tmp_path / "pets/unlabeled/new.jpg", b""))
    write(tmp_path / "birds/about.csv", "\n".join(rows))
    write(tmp_path / "picks.csv", "path,label\nunlabeled/new.jpg,cat\n")
    page = (Path(__file__).parents[2] / "docs/data.md").read_text()
    for line in "".join(re.findall(r"```bash\n(.*?)```", page, re.DOTALL)).splitlines():
        words = [*shlex.split(line)[1:], "--store", "store"]
        assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0, line
