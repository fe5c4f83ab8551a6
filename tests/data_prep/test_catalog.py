import shlex

from data_prep.catalog import KNOWN, OVERLAPS, canonical_name, prepare_command
from tests.data_prep import own_layouts as own
from tests.data_prep.betons import run
from tradeoff.store.store import Store


def test_a_name_is_the_same_however_it_was_typed():
    typed = ["Caf\u00e9 Birds", " cafe\u0301  birds", "CAFE\u0301\u00a0BIRDS\t"]
    assert set(map(canonical_name, typed)) == {"caf\u00e9 birds"}
    assert canonical_name("Fashion MNIST") == "fashion-mnist"


def test_such_a_name_survives_the_store_and_the_shell(tmp_path):
    name = canonical_name("Ann's Caf\u00e9")
    own.class_folders(tmp_path / "raw", own.pictures())
    prepared = run(tmp_path, name, tmp_path / "raw", size=8)
    store = Store(str(tmp_path / "store"))
    store.create()
    store.datasets.publish(prepared.folder, prepared.manifest)
    (dataset,) = store.datasets.all()
    store.datasets.check(dataset)
    assert (dataset.name, dataset.manifest.summary) == (name, prepared.manifest.summary)
    assert shlex.split(prepare_command(name)) == ["tradeoff", "prepare", name]


def test_overlaps_are_between_known_sets():
    assert ("emnist-digits", "mnist") in OVERLAPS
    assert {name for pair in OVERLAPS for name in pair} <= set(KNOWN)
