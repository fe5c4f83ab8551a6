import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from data_prep.manifest import File
from tests.cluster import sweeps
from tests.full_disk import room_for
from tests.steps_runner import run_steps
from tradeoff.engine.survey import Survey
from tradeoff.errors import StoreError
from tradeoff.store.markers import HISTORY, ROWS, Attempts, choose
from tradeoff.store.store import Store


def commit(store, folder, contents, parents=()):
    folder.mkdir(exist_ok=True)
    for name, data in contents.items():
        (folder / name).write_bytes(data)
    empty = {name: {} for name in ("settings", "info", "metrics", "ran")}
    return store.markers.commit("key", folder, kind="kind", parents=dict(parents), **empty)


def test_a_commit_reads_back(either, tmp_path):
    marker = commit(either, tmp_path / "out", {ROWS: b'[{"a": 1}]'})
    assert either.markers.of_all(["key", "other"]) == {"key": Attempts([marker])}
    assert (either.markers.rows(marker), either.markers.history(marker)) == ([{"a": 1}], [])


def test_the_digest_follows_the_files_but_not_the_history(in_folder, tmp_path):
    first, slower, other = (
        commit(in_folder, tmp_path / "out", {"w": weights, HISTORY: history}, {"p": str(n)})
        for n, (weights, history) in enumerate([(b"1", b"1"), (b"1", b"2"), (b"2", b"1")])
    )
    assert first.digest == slower.digest != other.digest


def test_writers_of_one_step_never_mix_their_files(either, tmp_path):
    together = threading.Barrier(4)

    def write(n):
        together.wait()
        return commit(either, tmp_path / str(n), {"a": bytes([n]) * 9999, "b": bytes([n]) * 9999})

    with ThreadPoolExecutor(4) as pool:
        markers = list(pool.map(write, range(4)))
    assert choose(either.markers.of("key"), {}) in markers
    for marker in markers:
        either.files.download(f"{marker.folder}/a", tmp_path / "a")
        assert File.of(tmp_path / "a") == marker.files["a"]
        assert either.files.read(f"{marker.folder}/b") == (tmp_path / "a").read_bytes()


def test_a_late_writer_yields_and_leaves_nothing(either, tmp_path):
    first = commit(either, tmp_path / "out", {"w": b"first"})
    assert commit(either, tmp_path / "out", {"w": b"late"}) == first
    assert either.files.names("steps/key", recursive=True) == [f"{first.attempt}/w"]


def test_a_child_of_a_replaced_parent_is_unfinished(in_folder, tmp_path):
    sweep = sweeps.cheap_sweep(tmp_path)
    before = run_steps(sweep, in_folder)
    old = before.marker(sweeps.steps_of(before, "learn")[0])
    in_folder.files.delete_folder(f"markers/{old.key}")
    (tmp_path / "out").mkdir()
    (tmp_path / "out/other").touch()
    fields = {name: getattr(old, name) for name in ("kind", "settings", "info", "metrics", "ran")}
    in_folder.markers.commit(old.key, tmp_path / "out", parents={}, **fields)
    after = Survey.take(sweep, in_folder)
    assert [step.kind for step in after.graph.steps if not after.marker(step)] == ["downstream"]


def test_a_full_disk_gives_an_error_and_no_marker(in_folder, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/weights").write_bytes(bytes(2**21))
    with room_for(2**20), pytest.raises(StoreError, match=r"weights: .*Check the free space"):
        commit(in_folder, tmp_path / "out", {"small": b"fits"})
    left = [path.name for path in Path(in_folder.location).rglob("*") if path.is_file()]
    assert left == ["format.json"]


def test_a_failed_upload_gives_an_error_and_no_marker(s3, tmp_path):
    store = Store(s3("deleted-bucket/store"))
    with pytest.raises(StoreError, match="s3://deleted-bucket/store/"):
        commit(store, tmp_path / "out", {"w": b"1"})
    assert store.files.size("markers/key") is None


def test_damaged_rows_are_not_believed(in_folder, tmp_path):
    marker = commit(in_folder, tmp_path / "out", {ROWS: b"[1]"})
    in_folder.files.write(f"{marker.folder}/{ROWS}", b"[2]")
    with pytest.raises(StoreError, match=r"damaged\. Delete .*markers/key"):
        in_folder.markers.rows(marker)


def test_the_latest_failure_shows_until_it_is_cleared(either):
    for message in ("old", "new"):
        either.failures.record("key", message, "details")
    assert either.failures.latest(["key", "other"]) == {"key": "new"}
    either.failures.clear("key")
    assert either.failures.latest(["key"]) == {}
