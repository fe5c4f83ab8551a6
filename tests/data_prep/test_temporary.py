import sys

from data_prep.temporary import scratch
from tests.cluster.processes import machine, wait_for

OWNER = """
import sys, time, pathlib
from data_prep.temporary import scratch
with scratch(pathlib.Path(sys.argv[1])) as folder:
    (folder / "work").touch()
    time.sleep(3600)
"""


def test_the_next_user_clears_a_killed_owners_folder_and_nothing_else(tmp_path):
    (tmp_path / "tradeoff-store").mkdir()
    with machine() as host:
        owner = host.start(sys.executable, "-c", OWNER, tmp_path)
        (work,) = wait_for(lambda: list(tmp_path.rglob("work")), "the folder", owner)
        with scratch(tmp_path):
            assert work.exists()
        owner.end()
    assert work.exists()
    with scratch(tmp_path) as folder:
        assert not work.exists() and list(folder.iterdir()) == []
    assert [path.name for path in tmp_path.iterdir()] == ["tradeoff-store"]
