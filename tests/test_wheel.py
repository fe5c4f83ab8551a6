import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tradeoff.workflow.load import shipped

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


def test_the_wheel_carries_the_sweeps_and_all_that_the_package_reads(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    site = tmp_path / "site"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    sources = [path for name in ("tradeoff", "data_prep") for path in (ROOT / name).rglob("*.*")]
    lost = [p for p in sources if p.suffix != ".pyc" and not (site / p.relative_to(ROOT)).exists()]
    assert lost == []

    def python(*arguments):
        variables = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, env=variables)

    found = python("-c", "from tradeoff.workflow.load import shipped; print(*shipped().values())")
    assert found.decode().split() == [str(site / f"tradeoff/sweeps/{n}.yaml") for n in shipped()]
    assert json.loads(python("-m", "tradeoff", "plan", "quickstart", "--json"))["steps"]
