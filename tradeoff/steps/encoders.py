"""Encoders that need no training (the `untrained` and `outside` steps), and opening any encoder."""

import shutil
from pkgutil import resolve_name

from torch import nn

from data_prep.manifest import File
from tradeoff.models.backbones import count_features
from tradeoff.models.build import build_backbone
from tradeoff.models.encoder import load_backbone, make_card, save_weights
from tradeoff.steps.job import Job, Outcome
from tradeoff.steps.plugins import importable
from tradeoff.sweep.contrastive.outputs import WEIGHTS
from tradeoff.sweep.contrastive.outside import CARD_FIELDS


def untrained(job: Job) -> Outcome:
    name, size = importable(job, job.settings["backbone"]), job.settings["image_size"]
    backbone = build_backbone(name, job.settings["seed"])
    card = make_card(name, size, count_features(backbone, size))
    save_weights(backbone, job.out / WEIGHTS)
    info = {"card": card, "columns": {"collapsed": False, "updates": 0}}
    return Outcome(info=info, metrics={"num_features": card["num_features"]})


def outside(job: Job) -> Outcome:
    location = job.inputs[job.settings["weights"]]
    given = location["card"]
    file = File(WEIGHTS, given["num_bytes"], given["sha256"])
    remedy = f"Delete {job.store.files.uri(location['folder'])} and run the sweep again."
    shutil.copyfile(job.cache.fetch(location["folder"], file, remedy), job.out / WEIGHTS)
    card = {name: given[name] for name in CARD_FIELDS}
    card["image_size"] = job.settings["image_size"] or card["image_size"]
    info = {"card": card, "columns": {"collapsed": False}}
    return Outcome(info=info, metrics={"num_features": card["num_features"]})


def open_backbone(job: Job, key: str) -> nn.Module:
    """The backbone that the parent `key` finished with."""
    parent = job.parents[key]
    keyed = parent.settings.get("backbone")
    own = resolve_name(importable(job, keyed)) if keyed and keyed["code"] else None
    return load_backbone(parent.info["card"], job.parent_file(key, WEIGHTS), own)
