import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.cluster.processes import machine, wait_for
from tradeoff.store import leases
from tradeoff.store.leases import EXPIRY_SECONDS, TIDY_AFTER_SECONDS, Leases, claimed

HOLDER = """
import sys, time
from tradeoff.store.files import Files
from tradeoff.store.leases import Leases
with Leases(Files(sys.argv[1])) as held:
    held.claim("key")
    time.sleep(3600)
"""


def claim_from_another_host(files, key, age):
    run = f"elsewhere-1-{key}"
    files.write(f"leases/{key}.{run}", b"")
    files.write(f"leases/alive.{run}.{int((time.time() - age) * 1000):015d}", b"")


@pytest.mark.slow
def test_a_claim_lasts_until_it_is_released_or_its_run_ends(either):
    with Leases(either.files) as first:
        with Leases(either.files) as second:
            assert first.claim("a")
            assert not second.claim("a")
            assert second.claim("b")
            first.release("a")
            assert second.claim("a")
        assert first.claim("b")
    assert either.files.names("leases") == []


def test_of_rivals_at_most_one_wins(in_folder):
    together, keys = threading.Barrier(4), [f"key{n}" for n in range(25)]

    def compete(run):
        return [key for key in keys if (together.wait(), run.claim(key))[1]]

    with ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        runs = [stack.enter_context(Leases(in_folder.files)) for _ in range(4)]
        won = [key for keys in pool.map(compete, runs) for key in keys]
        assert sorted(won) == sorted(claimed(in_folder.files))


def test_a_silent_runs_claims_expire_and_are_tidied_later(in_folder):
    ages = {"live": 0, "silent": EXPIRY_SECONDS + 1, "ancient": TIDY_AFTER_SECONDS + 1}
    for key, age in ages.items():
        claim_from_another_host(in_folder.files, key, age)
    with Leases(in_folder.files) as ours:
        assert ours.elsewhere() == {"live"}
    assert {name.split(".")[0] for name in in_folder.files.names("leases")} == {
        "alive",
        "live",
        "silent",
    }


def test_heartbeats_go_on_and_do_not_pile_up(in_folder, monkeypatch):
    monkeypatch.setattr(leases, "HEARTBEAT_SECONDS", 0.01)
    with Leases(in_folder.files):
        first = in_folder.files.names("leases")[0]
        wait_for(lambda: first not in in_folder.files.names("leases"), "a beat replaced")
        assert len(in_folder.files.names("leases")) >= 1
    assert in_folder.files.names("leases") == []


def test_a_run_killed_on_this_host_loses_its_claims_at_once(in_folder):
    with machine() as host:
        holder = host.start(sys.executable, "-c", HOLDER, in_folder.location)
        wait_for(lambda: claimed(in_folder.files), "the claim", holder)
        holder.end()
    assert claimed(in_folder.files) == set()


def test_stray_files_are_no_claims(in_folder):
    for name in ("notes.txt", "alive.x.y", f"alive.x.{int(time.time() * 1000)}", "key.x"):
        in_folder.files.write(f"leases/{name}", b"")
    assert claimed(in_folder.files) == set()
