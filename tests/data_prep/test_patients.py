"""Patients stay on one side of a split where files name them, and paths that hint get advice."""

import re
import shlex

import numpy as np
import pytest
from PIL import Image

from data_prep.errors import DataError
from tests.data_prep.betons import run
from tests.data_prep.layouts import write
from tests.data_prep.test_dicom import save

IMAGES = np.random.default_rng(0).integers(0, 256, (48, 16, 16), np.uint8)
PATIENTS = np.arange(48) // 4


def scans(folder, tags, split=lambda n: ""):
    for n, image in enumerate(IMAGES):
        save(folder / split(n) / "ab"[PATIENTS[n] % 2] / f"IM{n:02}", image, bits=8, **tags(n))
    return folder


def pictures(folder, path):
    for n, image in enumerate(IMAGES):
        name = path.format(label="ab"[PATIENTS[n] % 2], patient=PATIENTS[n], n=n)
        Image.fromarray(image).save(write(folder / name, b""))
    return folder


def divides_patients(prepared):
    train, test = (
        {PATIENTS[int(re.findall(r"\d+", path)[-1])] for path in prepared.paths(split)}
        for split in ("train", "test")
    )
    return bool(train & test)


@pytest.mark.parametrize(
    ("tags", "flags"),
    [
        (lambda n: {"PatientID": f"P{PATIENTS[n]}"}, {}),
        (lambda n: {"PatientID": "Anonymous", "StudyInstanceUID": f"1.{PATIENTS[n]}"}, {}),
        (lambda n: {"PatientID": "SITE1", "StudyInstanceUID": f"1.{PATIENTS[n]}"}, {}),
        (lambda n: {"StationName": f"S{PATIENTS[n]}"}, {"group_by": "StationName"}),
    ],
)
def test_dicom_is_grouped_by_its_tags(tmp_path, tags, flags):
    prepared = run(tmp_path, "own", scans(tmp_path / "scans", tags), **flags)
    assert not divides_patients(prepared) and "12 groups" in prepared.summary
    assert divides_patients(run(tmp_path, "own", tmp_path / "scans", group_by="none"))


def test_a_given_split_that_divides_patients_stops(tmp_path):
    def tags(n):
        return {"PatientID": f"P{PATIENTS[n]}"}

    with pytest.raises(DataError, match="12 groups have images in both"):
        run(tmp_path, "own", scans(tmp_path / "scans", tags, lambda n: ("train", "test")[n % 2]))


@pytest.mark.parametrize("has_labels", [True, False])
def test_a_column_of_patients_is_used(tmp_path, has_labels):
    path = "{n}.png" if has_labels else "{label}/{n}.png"
    rows = (f"{n}.png,P{p}" + f",{'ab'[p % 2]}" * has_labels for n, p in enumerate(PATIENTS))
    write(tmp_path / "set/about.csv", "\n".join(["file,Patient ID" + ",label" * has_labels, *rows]))
    assert not divides_patients(run(tmp_path, "own", pictures(tmp_path / "set", path)))


def test_an_array_of_patients_is_used(tmp_path):
    arrays = {"images": IMAGES, "labels": PATIENTS % 2, "patient_id": PATIENTS}
    assert not divides_patients(run(tmp_path, "own", arrays))


@pytest.mark.parametrize(
    "path",
    [
        "{label}/x{patient}/{n}.png",
        "{label}/scan_case{patient}_{n}.png",
        "{label}/t{patient}-{n}.png",
    ],
)
def test_paths_that_suggest_groups_get_a_flag_that_works(tmp_path, path):
    notes = run(tmp_path, "own", pictures(tmp_path / "set", path)).notes
    [pattern] = shlex.split(re.search(r"Then pass --group-by (\S+)\. If", notes)[1])
    assert not divides_patients(run(tmp_path, "own", tmp_path / "set", group_by=pattern))


@pytest.mark.parametrize("path", ["{label}/IMG_{n}.png", "{label}/{label}1_{n}.png"])
def test_ordinary_names_suggest_nothing(tmp_path, path):
    assert "--group-by" not in run(tmp_path, "own", pictures(tmp_path / "set", path)).notes
