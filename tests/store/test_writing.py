"""An upload that is cut short must leave the store as it was."""

import gc
import io
import os
import shutil
import signal
import threading
import time
from pathlib import Path

import pytest

from tradeoff.errors import StoreError
from tradeoff.store import writing


class CutShort(io.BytesIO):
    """Stands for a path to a file, which hits `fault` once its first block has been read."""

    def __init__(self, data, fault, name="file"):
        super().__init__(data)
        self.fault, self.name = fault, name

    def open(self, mode):
        return self

    def read(self, size):
        if self.tell():
            self.fault()
        return super().read(min(size, len(self.getvalue()) // 2))


def bad_disk():
    raise OSError("Input/output error")


def ctrl_c():
    """A real signal, which the main thread handles while this one goes on."""
    signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
    time.sleep(1)


@pytest.fixture(autouse=True)
def usr1_interrupts():
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    yield
    signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("size", [100, 2 * 11 * 2**20], ids=["one request", "in parts"])
@pytest.mark.parametrize(("fault", "error"), [(bad_disk, StoreError), (ctrl_c, KeyboardInterrupt)])
@pytest.mark.slow
def test_it_neither_replaces_nor_deletes_the_file(either, size, fault, error):
    either.files.write("data/old", b"good")
    for name in ("old", "new"):
        with pytest.raises(error):
            either.files.upload(CutShort(bytes(size), fault), f"data/{name}")
    gc.collect()  # Arrow completes an upload when its stream is collected.
    assert either.files.sizes("data") == {"old": 4}


def test_a_file_of_several_blocks_arrives_whole(on_s3, monkeypatch):
    monkeypatch.setattr(writing, "COPY_BYTES", 7 * 2**20)
    on_s3.files.write("data", data := os.urandom(15 * 2**20))
    assert on_s3.files.read("data") == data


@pytest.mark.parametrize("size", [999, 1000, 2500])
def test_a_file_too_large_for_one_object_travels_in_pieces(on_s3, size, monkeypatch, tmp_path):
    monkeypatch.setattr(writing, "PIECE_BYTES", 1000)
    files, data = on_s3.files, os.urandom(size)
    files.write("data/big", data)
    files.download("data/big", tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == data and max(files.sizes("data").values()) <= 1000
    assert files.size("data/big") == files.sizer("data")("data/big") == size


@pytest.mark.slow
def test_ctrl_c_in_a_repeated_prepare_leaves_the_data_set_whole(on_s3, prepared, tmp_path):
    digits = prepared.datasets.get("digits")
    folder = Path(shutil.copytree(prepared.files.path(digits.folder), tmp_path / "digits"))
    dataset = on_s3.datasets.publish(folder, digits.manifest)
    beton = folder / dataset.manifest.splits["train"].beton.name
    again = CutShort(beton.read_bytes(), ctrl_c, beton.name)

    with pytest.raises(KeyboardInterrupt):
        on_s3.datasets.folders.publish("digits", dataset.manifest.digest, [again])

    gc.collect()
    assert on_s3.datasets.get("digits") == dataset
    assert on_s3.files.read(f"{dataset.folder}/{beton.name}") == beton.read_bytes()
