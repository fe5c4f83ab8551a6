"""Labelling a folder of image files with an export. It needs no store, Ray or FFCV."""

import csv
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import UnidentifiedImageError
from safetensors import SafetensorError
from safetensors.torch import load_file

from data_prep.errors import DataError
from data_prep.images.pixels import decode
from data_prep.images.values import Scale
from data_prep.tree import IMAGE, Tree
from tradeoff.data.views import resize
from tradeoff.errors import InputError
from tradeoff.evaluation.features import extract
from tradeoff.models.card import CARD, WEIGHTS, Card
from tradeoff.models.encoder import Encoder
from tradeoff.observer import Observer
from tradeoff.report.tables import inert
from tradeoff.workflow.export import CLASSIFIER

BATCH_PIXELS = 2**22


def predict(
    exported: Path, images: Path, out: Path, observer: Observer, features_out: Path | None = None
) -> tuple[int, int]:
    """Writes a row for each image that can be read. Returns how many could, and how many not."""
    encoder, layer, about = _open(exported)
    files = _image_files(images, observer)
    for path in filter(None, (out, features_out)):
        with _writing(path), path.open("a"):  # Now, rather than after hours of work.
            pass
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    paths: list[str] = []
    features, confidences, labels = [], [], []
    for read, pixels in _batches(files, about, observer):
        chunk = resize(torch.from_numpy(pixels), encoder.image_size)
        found = extract(encoder, [chunk], encoder.mean, encoder.std, device).cpu()
        best = torch.nn.functional.linear(found, layer["weight"], layer["bias"]).softmax(1).max(1)
        paths += map(str, read)
        confidences += best.values.tolist()
        labels += [about["classes"][index] for index in best.indices.tolist()]
        features += [found.numpy()] if features_out else []
    with (
        _writing(out),
        out.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file,
    ):
        rows = zip(map(inert, paths), map(inert, labels), np.round(confidences, 6), strict=True)
        csv.writer(file).writerows([("path", "label", "confidence"), *rows])
    if features_out:
        stacked = np.concatenate([np.empty((0, encoder.num_features), np.float32), *features])
        with _writing(features_out), features_out.open("wb") as stream:
            np.savez(stream, features=stacked, paths=np.array(paths, str))
    return len(paths), len(files) - len(paths)


def _open(folder: Path) -> tuple[Encoder, dict[str, torch.Tensor], Mapping[str, Any]]:
    try:
        card = json.loads((folder / CARD).read_bytes())
        if "classifier" not in card:
            remedy = "`tradeoff export --sweep SWEEP` writes one"
            raise InputError(f"The export {folder} has no classifier. {remedy}.")
        encoder = Encoder.load(Card.from_json(card), folder / WEIGHTS)
        return encoder, load_file(folder / CLASSIFIER), card["classifier"]
    except (
        OSError,
        ValueError,
        KeyError,
        TypeError,
        RuntimeError,
        SafetensorError,
        ImportError,
    ) as error:
        raise InputError(
            f"Cannot load {folder} as a folder that `tradeoff export --sweep` wrote: {error}"
        ) from None


def _image_files(source: Path, observer: Observer) -> list[Path]:
    try:
        files = [Path(entry.path) for entry in Tree.at(source).files] if source.exists() else []
    except (OSError, DataError) as error:
        raise InputError(f"Cannot list {source}: {error}") from None
    images = [file for file in files if IMAGE.search(file.name)]
    if not images:
        raise InputError(f"There are no image files in {source}. Give a folder that holds some.")
    if others := sorted(set(files) - set(images)):
        observer.warn(
            f"Passed over files not named as images: {len(others):,}, such as {others[0]}."
        )
    return images


def _batches(
    files: Sequence[Path], about: Mapping[str, Any], observer: Observer
) -> Iterator[tuple[list[Path], np.ndarray]]:
    """The readable files and their pixels, exactly as `prepare` stored the target's."""
    size = about["stored_size"]
    span, bands = (about[name] and tuple(about[name]) for name in ("range", "bands"))
    scale = Scale(span, bands, **about["scale"])

    def read(file: Path) -> np.ndarray | str:
        try:
            return decode(str(file), size, about["stretch"], scale, about["keep_aspect"])
        except UnidentifiedImageError:
            return "it is not an image"
        except Exception as error:  # Decoders raise many kinds on damaged bytes.
            return str(error) or type(error).__name__

    step = min(256, max(1, BATCH_PIXELS // size**2))
    for start in range(0, len(files), step):
        observer.count("Labelling", start, len(files))
        found = {file: read(file) for file in files[start : start + step]}
        for file, problem in found.items():
            if isinstance(problem, str):
                observer.warn(f"Cannot read {file}: {problem.rstrip('.')}.")
        if good := {file: x for file, x in found.items() if not isinstance(x, str)}:
            yield list(good), np.stack(list(good.values()))
    observer.count("Labelling", len(files), len(files))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Give another file.") from None
