import hashlib

import numpy as np
import pytest
from ffcv.fields.decoders import IntDecoder, SimpleRGBImageDecoder
from ffcv.loader import Loader, OrderOption
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.errors import DataError
from data_prep.output.beton import write_split
from tests.data_prep import layouts
from tests.data_prep.betons import read_beton, run
from tests.full_disk import room_for


@pytest.mark.slow
def test_plain_ffcv_reads_every_image_in_order(tmp_path):
    images, labels = layouts.samples(1503, 7)  # three pages
    write_split(tmp_path / "train.beton", images, labels, 7)
    pipelines = {"image": [SimpleRGBImageDecoder()], "label": [IntDecoder()]}
    loader = Loader(
        str(tmp_path / "train.beton"),
        batch_size=500,
        num_workers=1,
        order=OrderOption.SEQUENTIAL,
        drop_last=False,
        pipelines=pipelines,
    )
    batches = [(x.copy(), y.copy()) for x, y in loader]
    assert np.array_equal(np.concatenate([x for x, _ in batches]), images)
    assert np.array_equal(np.concatenate([y for _, y in batches])[:, 0], labels)


def test_equal_input_gives_equal_bytes_and_no_output(tmp_path, capfd):
    images, labels = layouts.samples(1503, 7)
    np.save(tmp_path / "images.npy", np.asfortranarray(images))
    mapped = np.load(tmp_path / "images.npy", mmap_mode="r")
    first = write_split(tmp_path / "a.beton", images, labels, 7)
    second = write_split(tmp_path / "b.beton", mapped, labels.astype(np.uint8), 7)
    content = (tmp_path / "a.beton").read_bytes()
    assert content == (tmp_path / "b.beton").read_bytes()
    assert first.digest == second.digest
    assert first.beton.sha256 == hashlib.sha256(content).hexdigest()
    assert first.beton.num_bytes == len(content)
    assert capfd.readouterr() == ("", "")


def test_digest_follows_pixels_labels_and_groups(tmp_path):
    images, labels = layouts.samples(4, 2)
    changed = images.copy()
    changed[3, 31, 31, 2] ^= 1
    inputs = [(images, labels, None), (changed, labels, None), (images, 1 - labels, None)]
    inputs.append((images, labels, np.arange(4)))
    assert len({write_split(tmp_path / "t.beton", x, y, 2, g).digest for x, y, g in inputs}) == 4


@pytest.mark.slow
@settings(max_examples=10, derandomize=True, deadline=None, database=None)
@given(count=st.integers(1, 24), size=st.sampled_from([8, 9, 28, 512]), labeled=st.booleans())
def test_any_split_reads_back(tmp_path_factory, count, size, labeled):
    images, labels = layouts.samples(count, 3, (size, size, 3))
    labels = labels if labeled else np.full(count, -1)
    path = tmp_path_factory.getbasetemp() / "any.beton"
    split = write_split(path, images, labels, 4)
    assert all(map(np.array_equal, read_beton(path), (images, labels)))
    assert split.class_counts == tuple((labels == c).sum() for c in range(4) if labeled)


@pytest.mark.parametrize("room", [1 << 20, 3 << 20, (8 << 20) + 100])
def test_a_disk_that_fills_is_an_error(tmp_path, room):
    images, labels = layouts.samples(1503, 7)
    with room_for(room), pytest.raises(DataError, match=r"train\.beton.*free some space"):
        write_split(tmp_path / "train.beton", images, labels, 7)


def test_a_disk_that_fills_while_reading_leaves_no_scratch(tmp_path):
    layouts.cifar100_binary(tmp_path)
    with room_for(100_000), pytest.raises(DataError, match="Free some space"):
        run(tmp_path, "cifar100", tmp_path)
    assert not list(tmp_path.glob(".out*/*"))


@pytest.mark.parametrize("labels", [[0, 2], [0, -1], [0]])
def test_labels_must_fit(tmp_path, labels):
    with pytest.raises(ValueError, match="labels"):
        write_split(tmp_path / "t.beton", layouts.samples(2, 2)[0], np.array(labels), 2)
