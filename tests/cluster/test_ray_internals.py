import re

from tests.cluster.processes import ROOT


def test_one_module_uses_rays_private_parts():
    paths = (ROOT / "tradeoff").rglob("*.py")
    users = [path.name for path in paths if re.search(r"\bray(\.\w+)*\._", path.read_text())]
    assert users == ["ray_internals.py"]
