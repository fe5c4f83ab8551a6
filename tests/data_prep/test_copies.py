import gzip
import io
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.datasets import load_sample_image

from data_prep.images.geometry import square
from data_prep.splits.copies import MAX_MATCHES, copy_groups, find_copies, merged_groups
from data_prep.splits.likeness import COARSE_RADIUS, neighbours
from tests.data_prep.betons import real_data, run


def jpeg(images, quality):
    def one(image):
        file = io.BytesIO()
        Image.fromarray(image).save(file, "JPEG", quality=quality)
        return np.asarray(Image.open(file))

    return np.stack([one(image) for image in images])


def resized(images, size):
    return np.stack([Image.fromarray(x).resize((size, size), Image.BILINEAR) for x in images])


def pairs(copies):
    return list(zip(*(array.tolist() for array in vars(copies).values()), strict=True))


@pytest.fixture(scope="module")
def photos():
    """Different patches of a photograph, apart from its nearly flat ones."""
    photo = load_sample_image("china.jpg")
    corners = [(top, left) for top in range(107, 395, 32) for left in range(0, 608, 32)]
    patches = np.stack([photo[top : top + 32, left : left + 32] for top, left in corners])
    return patches[patches.mean(axis=3).std(axis=(1, 2)) > 12]


def mnist(prefix):
    content = gzip.decompress(real_data(f"mnist/{prefix}-images-idx3-ubyte.gz").read_bytes())
    return np.frombuffer(content[16:], np.uint8).reshape(-1, 28, 28, 1).repeat(3, axis=3)


def test_planted_images_are_found_exactly_and_jpegs_as_near(photos):
    test, source = photos[:40], photos[40:].copy()
    source[5:15], source[20:30] = test[:10], jpeg(test[10:20], 75)
    expected = [(5 + i, i, True) for i in range(10)] + [(20 + i, 10 + i, False) for i in range(10)]
    assert pairs(find_copies(test, np.array_split(source, 7))) == expected


@pytest.mark.parametrize("size", [28, 64])
def test_the_sides_may_differ_in_size(photos, size):
    expected = [(i, i, False) for i in range(len(photos))]
    assert pairs(find_copies(photos, [resized(photos, size)])) == expected
    assert pairs(find_copies(resized(photos, size), [photos])) == expected


def test_colours_part_images_of_one_brightness_and_a_grey_copy_is_found(photos):
    grey = np.asarray(Image.fromarray(photos[0] // 2 + 64).convert("L").convert("RGB"))
    tint = np.array([40, -20, 0])  # It adds no brightness.
    left, top = grey.astype(int), grey.astype(int)
    left[:, :16] += tint
    top[:16] += tint
    images = np.stack([left, top, grey]).astype(np.uint8)
    assert pairs(find_copies(images[:1], [images[1:]])) == [(1, 0, False)]
    assert copy_groups([images[:2]]).tolist() == [0, 1]


@pytest.mark.slow
def test_among_all_of_mnist_only_the_planted_are_found():
    test, source = mnist("t10k"), mnist("train")
    planted = [test[:10], jpeg(test[10:310], 50), resized(resized(test[310:400], 32), 28)]
    found = pairs(find_copies(test, [source, *planted]))
    assert found == [(60_000 + i, i, i < 10) for i in range(400)]


@pytest.mark.slow
def test_photographs_raise_no_alarm_against_mnist():
    rows = np.load(real_data("imagenet32-sample/train_data_batch_1.npz"))["data"]
    assert (
        pairs(find_copies(mnist("t10k"), [rows.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)])) == []
    )


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 5)), st.lists(st.integers(0, 5)), st.integers(1, 4))
def test_repeats_pair_off_as_a_double_loop_pairs_them(photos, test, source, num_chunks):
    some = np.concatenate([photos[:4], np.full_like(photos[:1], 9), np.full_like(photos[:1], 10)])
    expected = [(s, t, True) for s, a in enumerate(source) for t, b in enumerate(test) if a == b]
    assert pairs(find_copies(some[test], np.array_split(some[source], num_chunks))) == expected


@pytest.mark.slow
@pytest.mark.parametrize("exact", [True, False])
def test_thousands_of_repeats_take_bounded_memory(photos, exact):
    test = np.repeat(photos[:1] * (not exact), 300, axis=0)
    chunk = np.repeat(test[:1] if exact else jpeg(test[:1], 90), 2000, axis=0)
    tracemalloc.start()
    copies = find_copies(test, (chunk for _ in range(25)))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.bincount(copies.test_index).tolist() == [MAX_MATCHES] * 300
    assert (copies.exact == exact).all()
    assert peak_bytes < 100e6  # All 15 million pairs would take 135 MB.


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from([0, 75, 90]))), st.integers(1, 4))
def test_copies_of_one_picture_are_one_group(photos, drawn, num_chunks):
    images = [jpeg(photos[[i]], quality) if quality else photos[[i]] for i, quality in drawn]
    chunks = np.array_split(np.concatenate([photos[:0], *images]), num_chunks)
    pictures = [i for i, _ in drawn]
    assert copy_groups(chunks).tolist() == [pictures.index(i) for i in pictures]


@pytest.mark.slow
def test_mnist_has_no_groups_but_the_planted():
    digits = np.concatenate([mnist("train"), mnist("t10k")])
    groups = copy_groups([digits, jpeg(digits[:300], 50)])
    assert groups.tolist() == [*range(70_000), *range(300)]


def test_frames_of_one_scene_are_a_group_unless_they_are_most_of_the_set(photos):
    noise = np.random.default_rng(0).integers(-3, 4, (300, 32, 32, 3))
    frames = np.clip(photos[0] + noise, 0, 255).astype(np.uint8)
    others = np.concatenate([np.rot90(x, n, (1, 2)) for x in (photos, ~photos) for n in range(4)])
    assert (copy_groups([frames, others[1:]]) == 0).sum() == 300
    assert copy_groups([frames, frames[7:8]]).tolist() == [*range(300), 7]


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(-3, 20), st.integers(0, 20)), min_size=1, max_size=40))
def test_merged_groups_are_connected_components(both):
    a, b = np.array(both).T
    components = connected_components((a[:, None] == a) | (b[:, None] == b))[1].tolist()
    assert merged_groups(a, b).tolist() == [components.index(c) for c in components]


def test_the_tree_finds_each_pair_that_a_full_search_finds():
    a, b = np.random.default_rng(0).normal(0, [30, 10, 5, 1], (2, 3000, 4))
    found, distances = np.zeros((3000, 3000), int), cdist(a, b)
    for rows, others, excess in neighbours(a, b):
        found[np.ix_(rows, others)] += excess < 0
    is_clear = abs(distances - COARSE_RADIUS) > 1e-3
    assert np.array_equal(found[is_clear], distances[is_clear] < COARSE_RADIUS)


def plates(count):
    """Parts of six kinds. Each has faint scratches of its own, and every other a hairline crack."""
    rng, found = np.random.default_rng(1), np.empty((count, 128, 128))
    for number, plate in enumerate(found):
        plate[:] = 100 + 18 * (kind := number // 2 % 6)
        plate[:, 12 + 4 * kind :: 40] = plate[:6] = plate[-6:] = 35
        for top, left in rng.integers(10, 96, (4, 2)):
            plate[top, left : left + 20] -= 22
        top, left = rng.integers(10, 85, 2)
        plate[top + np.arange(30), left + np.arange(30)] -= 55 * (number % 2)
    return np.rint(found + rng.normal(0, 2, found.shape)).astype(np.uint8)[..., None].repeat(3, 3)


def test_parts_that_differ_only_in_detail_are_no_copies_and_their_copies_still_are():
    parts = plates(48)
    copies = np.concatenate([jpeg(parts[:4], 50), resized(resized(parts[4:8], 64), 128)])
    assert copy_groups([parts, copies]).tolist() == [*range(48), *range(8)]
    found = find_copies(parts[:12], [parts[12:], copies])
    assert pairs(found) == [(36 + n, n, False) for n in range(8)]


@pytest.mark.parametrize("size", [128, 32])
def test_prepare_compares_the_files_themselves_whatever_size_it_stores(tmp_path, size):
    parts, names = plates(36), ("sound", "cracked")
    for number, part in enumerate(parts):
        path = tmp_path / f"parts/{'test' if number < 12 else 'train'}/{names[number % 2]}"
        path.mkdir(parents=True, exist_ok=True)
        Image.fromarray(part).save(path / f"{number}.png")
    Image.fromarray(parts[0]).save(tmp_path / "parts/train/sound/again.jpg", quality=75)
    prepared = run(tmp_path, "own", tmp_path / "parts", size=size)
    assert len(prepared.paths("train")) == 24 and "disagree" not in prepared.notes
    assert "again.jpg" in prepared.notes


def test_a_photograph_that_was_shrunk_before_its_centre_was_cut_is_a_copy():
    photo = Image.fromarray(load_sample_image("china.jpg"))
    sizes = (640, 427), (321, 214), (483, 322), (240, 161)
    squares = np.stack([square(photo.resize(size), 160, stretch=False) for size in sizes])
    assert copy_groups([squares]).tolist() == [0, 0, 0, 0]
