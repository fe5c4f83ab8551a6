"""torchvision's own download code, against a local server with small copies of the sets."""

import hashlib
import pickle
import shutil
import subprocess
import sys
import threading
import urllib.request
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from torchvision.datasets import utils

from data_prep.errors import DataError
from data_prep.known import download
from tests.data_prep import layouts
from tests.data_prep.betons import run


def cifar(write, folder, archive, meta, key, root, served):
    data = write(root)
    layouts.write(root / folder / meta, pickle.dumps({key: []}))
    shutil.make_archive(served / archive, "gztar", root)
    return data


def emnist(kind, root, served):
    data = layouts.emnist(root / "gzip", kind)
    shutil.make_archive(served / "gzip", "zip", root)
    return data


def gtsrb(root, served):
    data = layouts.gtsrb_images(root, "Training")
    shutil.make_archive(served / "GTSRB-Training_fixed", "zip", root, "GTSRB/Training")
    shutil.make_archive(served / "GTSRB_Final_Test_Images", "zip", root, "GTSRB/Final_Test")
    shutil.make_archive(served / "GTSRB_Final_Test_GT", "zip", root, "GT-final_test.csv")
    return data


SETS = {
    "cifar10": partial(
        cifar,
        layouts.cifar10_pickles,
        "cifar-10-batches-py",
        "cifar-10-python",
        "batches.meta",
        "label_names",
    ),
    "cifar100": partial(
        cifar,
        layouts.cifar100_pickles,
        "cifar-100-python",
        "cifar-100-python",
        "meta",
        "fine_label_names",
    ),
    "svhn": lambda root, served: layouts.svhn(served),
    "gtsrb": gtsrb,
    "mnist": lambda root, served: layouts.mnist(served, ".gz"),
    "fashion-mnist": lambda root, served: layouts.mnist(served, ".gz"),
    "emnist-digits": partial(emnist, "digits"),
    "emnist-letters": partial(emnist, "letters"),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name, server = self.path[1:], self.server
        server.requests.append(name)
        content = (server.folder / name).read_bytes()
        fault = server.faults.get(name)
        if fault == "error page":
            content = b"<html>Please sign in</html>"
        self.send_response(503 if fault == "unavailable" else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if fault == "truncated" else content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Every address leads here, and the official checksums are those of the files written here."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.folder, server.faults, server.requests = tmp_path / "source/served", {}, []
    server.folder.mkdir(parents=True)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def urlopen(request):
        name = request.full_url.rpartition("/")[2]
        return opener.open(f"http://127.0.0.1:{server.server_port}/{name}")

    def check_md5(path, md5):
        original = next((tmp_path / "source").rglob(Path(path).name))
        return utils.calculate_md5(path) == hashlib.md5(original.read_bytes()).hexdigest()

    monkeypatch.setattr(urllib.request, "urlopen", urlopen)
    monkeypatch.setattr(utils, "check_md5", check_md5)
    monkeypatch.setattr(download, "DEBIAN_FASHION_MNIST", [tmp_path / "absent"])
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_every_download_is_tested():
    assert set(download.TORCHVISION) == {*SETS, "gtsrb-balanced"}
    assert download.TORCHVISION["gtsrb-balanced"] == download.TORCHVISION["gtsrb"]


@pytest.mark.slow
@pytest.mark.parametrize("name", SETS)
def test_a_failed_download_leaves_nothing_and_a_good_one_is_kept(tmp_path, server, name):
    data = SETS[name](tmp_path / "source/raw", server.folder)
    downloads = tmp_path / "downloads"
    for file in server.folder.iterdir():
        for fault in ("truncated", "error page", "unavailable"):
            server.faults = {file.name: fault}
            with pytest.raises(DataError, match=r"Cannot download.*--from PATH"):
                run(tmp_path, name, downloads=downloads)
            assert not list(downloads.iterdir())
    server.faults = {}
    run(tmp_path, name, downloads=downloads).assert_holds(**data)
    server.requests.clear()
    run(tmp_path, name, downloads=downloads).assert_holds(**data)
    assert server.requests == []


@pytest.mark.slow
def test_the_next_download_clears_what_a_killed_one_left(tmp_path, server):
    data, downloads = SETS["svhn"](tmp_path / "source/raw", server.folder), tmp_path / "downloads"
    script = """
import os, sys, pathlib
from data_prep import prepare
from data_prep.known import download
def fetch(job, folder):
    (folder / "half.mat").touch()
    os.kill(os.getpid(), 9)
download._download = fetch
prepare.prepare("svhn", pathlib.Path(sys.argv[1]), downloads=pathlib.Path(sys.argv[2]))
"""
    subprocess.run([sys.executable, "-c", script, tmp_path, downloads])
    assert list(downloads.rglob("half.mat"))
    run(tmp_path, "svhn", downloads=downloads).assert_holds(**data)
    assert not list(downloads.rglob("half.mat"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "file", "cut"),
    [
        ("gtsrb", "gtsrb/GT-final_test.csv", False),
        ("gtsrb", "gtsrb/GTSRB/Final_Test/Images/00007.ppm", True),
        ("mnist", "MNIST/raw/t10k-images-idx3-ubyte", True),
        ("svhn", "test_32x32.mat", True),
        ("cifar10", "cifar-10-batches-py/data_batch_2", True),
    ],
)
def test_a_broken_copy_is_replaced(tmp_path, server, name, file, cut):
    data = SETS[name](tmp_path / "source/raw", server.folder)
    run(tmp_path, name, downloads=tmp_path / "downloads")
    path = tmp_path / "downloads" / file
    path.write_bytes(path.read_bytes()[:100]) if cut else path.unlink()
    run(tmp_path, name, downloads=tmp_path / "downloads").assert_holds(**data)
