"""The steps that make an encoder: `pretrain`, `snapshot`, `untrained`, `outside`, `joined`."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import safetensors.torch
from torch import nn

from data_prep.manifest import File
from tradeoff.data.mixture import Mixture
from tradeoff.engine.graph import Step
from tradeoff.engine.job import Job, Outcome
from tradeoff.errors import StoreError
from tradeoff.evaluation.extraction import extract
from tradeoff.models.build import (
    build_backbone,
    build_method,
    count_features,
    cut_network,
    fit_backbone,
    freeze_all_but,
)
from tradeoff.models.card import WEIGHTS, Card
from tradeoff.models.encoder import save_weights
from tradeoff.seeding import permutation
from tradeoff.specs import Stored, digest_of
from tradeoff.store.checkpoints import Checkpoints
from tradeoff.study.importing import make_importable
from tradeoff.study.inputs import open_encoder, open_sources
from tradeoff.study.pretrain.plan import (
    METHOD_STATE,
    JoinedSpec,
    OutsideSpec,
    PretrainSpec,
    SnapshotSpec,
    UntrainedSpec,
)
from tradeoff.study.sources import SUBSET, SourceSpec
from tradeoff.study.training import Training, set_up
from tradeoff.training.checkpointing import host_copy
from tradeoff.training.hardware import Hardware
from tradeoff.training.monitors import BeforeLastNorm, collapsed, spread
from tradeoff.training.step import views_of

SPREAD_IMAGES = 256


def pretrain(spec: PretrainSpec, job: Job) -> Outcome:
    hardware = set_up(job)
    training, card = _training(spec, job)

    def leave_snapshot(updates: int) -> None:
        if updates in job.hints.get("snapshots", ()):
            wanted = SnapshotSpec(**vars(spec), finished=Stored(job.key), updates=updates)
            weights = safetensors.torch.save(host_copy(training.method.backbone.state_dict()))
            with suppress(StoreError):  # Its step can make it again.
                _left_for(wanted, job).save(updates, weights)

    progress, ran = training.run(job, hardware, leave_snapshot)
    save_weights(training.method, job.out / METHOD_STATE)
    info = _finish(spec, job, training, card, hardware, progress.step, progress.history[-1])
    return Outcome(info=info, ran=ran)


def snapshot(spec: SnapshotSpec, job: Job) -> Outcome:
    hardware = set_up(job)
    training, card = _training(spec, job)
    if weights := _left_for(spec, job).newest():
        training.method.backbone.load_state_dict(safetensors.torch.load(weights))
    else:
        training.run(job, hardware, until=spec.updates)
    history = job.store.markers.history(job.parent(spec.finished))
    record = next(record for record in history if record["step"] >= spec.updates)
    info = _finish(spec, job, training, card, hardware, spec.updates, record)
    return Outcome(info=info, ran={"device": hardware.name, "trained_again": not weights})


def _left_for(spec: SnapshotSpec, job: Job) -> Checkpoints:
    """Returns the place where a pre-training leaves a snapshot's weights.

    Among the snapshot step's checkpoints, so they are cleared once it has finished.
    """
    parents = {key: m.digest for key, m in job.parents.items() if key != spec.finished.key}
    return Checkpoints(job.store.files, Step(spec).key, f"left-{digest_of(parents)[:8]}")


def _training(spec: PretrainSpec, job: Job) -> tuple[Training, Card]:
    """Builds the training as it stands before its first update, and the encoder's card."""
    recipe, settings = spec.recipe, spec.method.settings
    listed = _in_order(spec, job)
    sources = open_sources(job, listed)
    weights = tuple(source.weight for source in listed if source.weight) or None
    plain = Mixture(sources, recipe.image_size)
    network, card = _start(spec, job, plain, weights)
    if recipe.train_blocks:
        freeze_all_but(spec.backbone, network, recipe.train_blocks)
    make_importable(job, spec.method.name, spec.method.code)
    method = build_method(spec.method, network, recipe, len(plain))
    views = views_of(
        recipe, method.num_views, settings.small_crops(recipe.side), card.mean, card.std
    )
    fed = Mixture(sources, recipe.feed_size(max(images.image_size for images, _ in sources)))
    flops = recipe.flops_an_image(spec.backbone, settings)
    return Training(method, recipe, views, fed, flops, weights), card


def _in_order(spec: PretrainSpec, job: Job) -> Sequence[SourceSpec]:
    """Orders the sources for training.

    Sources come sorted by key, but test labels are in that of `nearest` and must not steer.
    """
    subsets = {s.subset: job.parent(s.subset) for s in spec.sources if s.subset}
    if not any(marker.kind == "nearest" for marker in subsets.values()):
        return spec.sources
    return sorted(
        spec.sources, key=lambda s: subsets[s.subset].files[SUBSET].sha256 if s.subset else ""
    )


def _finish(
    spec: PretrainSpec,
    job: Job,
    training: Training,
    card: Card,
    hardware: Hardware,
    updates: int,
    monitors: dict[str, Any],
) -> dict[str, Any]:
    """Saves the encoder as it now is, and returns its `info`."""
    network, sources = training.method.backbone, training.mixture.parts
    save_weights(network, job.out / WEIGHTS)
    plain = Mixture(sources, spec.recipe.image_size)
    sample = plain.read(permutation(len(plain), 0, "spread")[:SPREAD_IMAGES])
    features = extract(BeforeLastNorm(network), [sample], card.mean, card.std, hardware.device)
    columns = {
        "collapsed": collapsed(monitors["spread"], spread(features).item()),
        "mixture_images": len(plain),
        "distinct_images": sum(len(np.unique(rows)) for _, rows in sources),
        "updates": updates,
    }
    card = replace(card, origin=f"{card.origin}, then {updates} updates of {spec.method.name}")
    return {"card": card.to_json(), "columns": columns}


def _start(
    spec: PretrainSpec | UntrainedSpec, job: Job, images: Mixture, weights: tuple[float, ...] | None
) -> tuple[nn.Module, Card]:
    """The network before its first update, and its card."""
    if isinstance(spec, PretrainSpec) and spec.init:
        encoder = open_encoder(job, spec.init)
        if spec.backbone == encoder.card.backbone:
            return encoder.backbone, encoder.card
        network = cut_network(encoder.backbone, spec.backbone)
        width = count_features(network, images.image_size)
        return network, replace(encoder.card, backbone=spec.backbone, num_features=width)
    seed = spec.recipe.seed if isinstance(spec, PretrainSpec) else spec.seed
    backbone, size = spec.backbone, images.image_size
    make_importable(job, backbone.name, backbone.code)
    network = build_backbone(backbone, seed)
    fit_backbone(backbone, network, images, weights, seed)
    sizes = size, count_features(network, size)
    return network, Card(backbone, *sizes, *backbone.normalisation, "random weights")


def untrained(spec: UntrainedSpec, job: Job) -> Outcome:
    set_up(job)
    sources = open_sources(job, spec.fitted_to or ())
    network, card = _start(spec, job, Mixture(sources, spec.image_size), (1.0,) * len(sources))
    save_weights(network, job.out / WEIGHTS)
    info = {"card": card.to_json(), "columns": {"collapsed": False, "updates": 0}}
    return Outcome(info=info, metrics={"num_features": card.num_features})


def outside(spec: OutsideSpec, job: Job) -> Outcome:
    location = job.location(spec.weights)
    file = File(WEIGHTS, location["card"]["num_bytes"], location["card"]["sha256"])
    remedy = f"Delete {job.store.files.uri(location['folder'])} and run the sweep again."
    shutil.copyfile(job.cache.fetch(location["folder"], file, remedy), job.out / WEIGHTS)
    card = Card.from_json(location["card"])
    card = replace(card, image_size=spec.image_size or card.image_size, origin=location["source"])
    info = {"card": card.to_json(), "columns": {"collapsed": False}}
    return Outcome(info=info, metrics={"num_features": card.num_features})


def joined(spec: JoinedSpec, job: Job) -> Outcome:
    columns = [job.parent(member).info["columns"] for member in spec.members]
    summed = {"updates": sum(own.get("updates", 0) for own in columns)}
    return Outcome(
        info={"columns": {"collapsed": any(own["collapsed"] for own in columns)} | summed}
    )
