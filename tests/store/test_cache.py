import hashlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from data_prep.manifest import File
from tradeoff.errors import InputError, StoreError
from tradeoff.store.cache import Cache, limit_bytes
from tradeoff.store.files import Files

SIZE, REMEDY = 100_000, "Prepare it again."


class Counting(Files):
    def __init__(self, location):
        super().__init__(location)
        self.downloads = []

    def download(self, name, target):
        self.downloads.append(name.removeprefix("data/"))
        super().download(name, target)


@pytest.fixture
def files(on_s3, tmp_path, monkeypatch):
    """Three files, and a cache with room for two."""
    monkeypatch.setenv("TRADEOFF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TRADEOFF_CACHE_GB", str(2.5 * SIZE / 1e9))
    for name in "abc":
        on_s3.files.write(f"data/{name}", content(name))
    return Counting(on_s3.location)


def content(name):
    return name.encode() * SIZE


def fetch(cache, name):
    return cache.fetch("data", File(name, SIZE, hashlib.sha256(content(name)).hexdigest()), REMEDY)


def use(files, name):
    with Cache(files) as cache:
        path = fetch(cache, name)
        assert path.read_bytes() == content(name)
    return path


def cached(files):
    return sorted(path.read_text()[0] for path in Cache(files).folder.glob("*.data"))


def test_many_at_once_copy_a_file_once(files):
    """Each has its own descriptors, so the locks between them are those between processes."""
    together = threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        paths = set(pool.map(lambda _: (together.wait(), use(files, "a"))[1], range(8)))
    assert (len(paths), files.downloads) == (1, ["a"])


def test_the_least_recently_used_file_goes(files):
    for age, name in enumerate("ab"):
        os.utime(use(files, name).with_suffix(".pin"), (age, age))
    use(files, "a")
    use(files, "c")
    assert (cached(files), files.downloads) == (["a", "c"], ["a", "b", "c"])


def test_files_in_use_stay_and_the_limit_returns_after_them(files):
    with Cache(files) as cache:
        for name in "abc":
            fetch(cache, name)
        use(files, "a")
        assert cached(files) == ["a", "b", "c"]
    assert len(cached(files)) == 2


@pytest.mark.slow
def test_readers_never_lose_a_file_to_eviction(files, monkeypatch):
    monkeypatch.setenv("TRADEOFF_CACHE_GB", "0")
    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(lambda name: use(files, name), "abc" * 12))) == 3
    assert cached(files) == []


@pytest.mark.parametrize("damage", [b"", b"x" * SIZE], ids=["truncated", "changed"])
def test_a_damaged_copy_is_replaced(files, damage):
    use(files, "a").write_bytes(damage)
    use(files, "a")
    assert files.downloads == ["a", "a"]


def test_a_copy_left_by_a_killed_process_is_not_trusted(files):
    path = use(files, "a")
    path.rename(path.with_suffix(".partial")).write_bytes(b"half")
    use(files, "a")
    assert not path.with_suffix(".partial").exists()


def test_a_damaged_or_missing_original_is_reported_and_not_kept(files):
    files.write("data/a", content("x"))
    files.delete("data/b")
    for name in "ab":
        with pytest.raises(StoreError, match=f"data/{name}.* is missing or damaged. {REMEDY}"):
            use(files, name)
    assert cached(files) == []


def test_a_cache_that_cannot_be_written_names_the_remedy(files, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(StoreError, match="set TRADEOFF_CACHE"):
        use(files, "a")


def test_a_local_folder_is_checked_and_read_in_place(in_folder):
    in_folder.files.write("data/a", content("a"))
    assert str(use(in_folder.files, "a")) == in_folder.files.path("data/a")
    in_folder.files.write("data/a", content("x"))
    with pytest.raises(StoreError, match="damaged"):
        use(in_folder.files, "a")


@pytest.mark.parametrize("text", ["lots", "-1", "nan"])
def test_a_limit_must_be_a_size(monkeypatch, text):
    monkeypatch.setenv("TRADEOFF_CACHE_GB", text)
    with pytest.raises(InputError, match="such as 20"):
        limit_bytes()


def test_a_small_disk_is_cleared_for_a_file_or_refuses_it_before_the_download(files, monkeypatch):
    def usage(folder):
        return SimpleNamespace(free=disk - sum(p.stat().st_size for p in folder.glob("*.data")))

    monkeypatch.setattr("shutil.disk_usage", usage)
    disk = 1.5 * SIZE
    for name in "ab":
        with Cache(files) as cache:
            fetch(cache, name)
    with Cache(files) as cache, pytest.raises(StoreError, match="TRADEOFF_CACHE to a larger"):
        fetch(cache, "b"), fetch(cache, "c")
    assert files.downloads == ["a", "b"]
