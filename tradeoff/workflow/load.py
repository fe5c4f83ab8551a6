"""Finding and reading a sweep file."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from tradeoff.config.document import Document
from tradeoff.config.reading import read_choice
from tradeoff.config.spelling import suggest
from tradeoff.engine.sweep import Sweep
from tradeoff.errors import InputError

KINDS = {
    "contrastive": "tradeoff.study.graph:ContrastiveSweep",
    "hidden_features": "tradeoff.theory.hidden_features.plan:HiddenFeaturesSweep",
    "pretext": "tradeoff.theory.pretext.plan:PretextSweep",
}


def shipped() -> dict[str, Path]:
    """The wheel carries `sweeps/` inside the package; a checkout has it beside the package."""
    package = Path(__file__).parents[1]
    folder = package / "sweeps" if (package / "sweeps").is_dir() else package.parent / "sweeps"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find(sweep: str | os.PathLike[str]) -> Path:
    path, studies = Path(sweep).expanduser(), shipped()
    if path.is_file():
        return path
    name = str(sweep).removeprefix("sweeps/").removesuffix(".yaml")
    if name in studies:
        return studies[name]
    raise InputError(
        f"There is no sweep file or shipped sweep `{sweep}`. {suggest(name, studies)}."
    )


def load_sweep(
    sweep: str | os.PathLike[str] | Mapping[str, Any], overrides: Iterable[str] = ()
) -> Sweep:
    """Reads a sweep and checks it. A mistake raises `InputError`, which says where it is.

    Args:
        sweep: A path, the name of a shipped sweep, or a mapping with the fields of a file.
        overrides: Changes that are written as for `--set`, such as `seeds=[0, 1]`.

    Returns:
        The sweep, which the other functions take.

    Example:
        fields = {
            "name": "first",
            "mixtures": {"own": ["mine"]},
            "pretrain": {"recipe": "fast", "steps": 20, "batch_size": 32},
            "probe": {"target": "mine", "labels_per_class": [5], "baselines": ["pixels"]},
        }
        sweep = tradeoff.load_sweep(fields, ["seeds=[0]"])
    """
    try:
        document = Document(sweep if isinstance(sweep, Mapping) else find(sweep))
    except OSError as error:
        raise InputError(f"Cannot read {sweep}: {error.strerror}.") from None
    for assignment in [overrides] if isinstance(overrides, str) else overrides:
        document.override(assignment, _kind(document).rivals)
    return _kind(document).read(document)


def _kind(document: Document) -> type[Sweep]:
    kind = read_choice(document, document.tree.get("kind") or "contrastive", KINDS, ("kind",))
    return resolve_name(KINDS[kind])
