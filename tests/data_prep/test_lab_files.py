"""Files as the Finder, HDF5, Label Studio and scanners write them."""

import json
import unicodedata
import zipfile

import h5py
import numpy as np
import pytest

from data_prep.errors import DataError
from tests.data_prep import own_layouts as own
from tests.data_prep.betons import run
from tests.data_prep.layouts import write

SET = own.pictures(train=9)
IMAGES, LABELS = np.stack([p.pixels for p in SET]), np.arange(len(SET)) % 3


@pytest.mark.parametrize(("encoding", "form"), [("utf-8", "NFD"), ("cp437", "NFC")])
def test_a_zip_without_the_utf8_flag_keeps_its_accents(tmp_path, encoding, form):
    class Unflagged(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):
            return unicodedata.normalize(form, self.filename).encode(encoding), self.flag_bits

    own.files(tmp_path / "loose", SET, "{id}.png")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for n, path in enumerate(sorted((tmp_path / "loose").iterdir())):
            archive.writestr(Unflagged(f"{('grün', 'rosé')[n % 2]}/{path.name}"), path.read_bytes())
    assert run(tmp_path, "own", tmp_path / "a.zip").manifest.classes == ("grün", "rosé")


def linking(folder, target, is_virtual):
    folder.mkdir()
    with h5py.File(folder / target, "w") as file:
        file["data"] = IMAGES
    with h5py.File(folder / "main.h5", "w") as file:
        file["labels"] = LABELS
        if is_virtual:
            layout = h5py.VirtualLayout(IMAGES.shape, IMAGES.dtype)
            layout[:] = h5py.VirtualSource(target, "data", IMAGES.shape)
            file.create_virtual_dataset("images", layout)
        else:
            file["images"] = h5py.ExternalLink(target, "data")
    return folder / "main.h5"


@pytest.mark.parametrize("is_virtual", [False, True])
def test_hdf5_links_are_followed_inside_the_folder_and_refused_elsewhere(tmp_path, is_virtual):
    main = linking(tmp_path / "near", "part.h5", is_virtual)
    for source in (main, main.parent):
        prepared = run(tmp_path, "own", source, size=IMAGES.shape[1], test_share=0)
        prepared.assert_holds(train=(IMAGES, LABELS))
    (main.parent / "part.h5").unlink()
    for source in (main, linking(tmp_path / "far", "../part.h5", is_virtual)):
        with pytest.raises(DataError, match=r"`images` in .* is a link to .*part\.h5"):
            run(tmp_path, "own", source)


def test_a_disputed_task_is_named_with_both_answers(tmp_path):
    def task(p, names):
        results = ({"from_name": "choice", "value": {"choices": [name]}} for name in names)
        return {"data": {"image": f"{p.id}.png"}, "annotations": [{"result": [x]} for x in results]}

    own.files(tmp_path / "set", SET, "{id}.png")
    tasks = [task(p, [p.label, "emu" if p is SET[2] else p.label]) for p in SET]
    write(tmp_path / "set/export.json", json.dumps(tasks))
    with pytest.raises(DataError, match=f"annotators of {SET[2].id}.png .*{SET[2].label} and emu"):
        run(tmp_path, "own", tmp_path / "set")


def test_volumes_are_refused_with_the_advice_to_save_slices(tmp_path):
    write(tmp_path / "set/a/sub-01.nii.gz", b"volume")
    for source in (tmp_path / "set", tmp_path / "set/a/sub-01.nii.gz"):
        with pytest.raises(DataError, match="Save the slices"):
            run(tmp_path, "own", source)


def test_a_table_in_another_encoding_is_refused_by_its_line(tmp_path):
    own.files(tmp_path / "set", SET, "{id}.png")
    write(tmp_path / "set/labels.csv", f"path,label\n{SET[0].id}.png,grün\n".encode("cp1252"))
    with pytest.raises(DataError, match=r"line 2, .*gr.n.*Save it as CSV UTF-8"):
        run(tmp_path, "own", tmp_path / "set")
