"""The `pretrain` step."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tradeoff.data.beton import Beton, open_beton
from tradeoff.data.mixture import Mixture
from tradeoff.data.order import repeat_rows, source_rows
from tradeoff.data.settings import MEAN, STD
from tradeoff.evaluation.features import extract
from tradeoff.models.encoder import make_card, save_weights
from tradeoff.seeding import permutation
from tradeoff.steps import compute
from tradeoff.steps.inputs import open_split
from tradeoff.steps.job import Job, Outcome
from tradeoff.sweep.contrastive.outputs import METHOD_STATE, SUBSET, WEIGHTS
from tradeoff.training.monitors import collapsed, spread

SPREAD_IMAGES = 256


def run(job: Job) -> Outcome:
    hardware = compute.set_up(job)
    sources, recipe = job.settings["sources"], compute.recipe_of(job.settings)
    parts = [_open_source(job, source) for source in sources]
    mixture = Mixture(parts, recipe.image_size)
    weights = tuple(source["weight"] for source in sources) if "weight" in sources[0] else None
    method = compute.method_of(job, job.settings)
    flops = compute.flops_an_image(job.settings, compute.passes_of(job.settings))
    progress, ran = compute.train(job, hardware, method, recipe, mixture, weights, flops)

    save_weights(method.backbone, job.out / WEIGHTS)
    save_weights(method, job.out / METHOD_STATE)
    sample = mixture.read(permutation(len(mixture), 0, "spread")[:SPREAD_IMAGES])
    features = extract(method.backbone, [sample], MEAN, STD, hardware.device)
    columns = {
        "collapsed": collapsed(progress.history[-1]["spread"], spread(features).item()),
        "mixture_images": len(mixture),
        "distinct_images": sum(len(np.unique(rows)) for _, rows in parts),
        "updates": progress.step,
    }
    card = make_card(job.settings["backbone"]["name"], recipe.image_size, method.num_features)
    return Outcome(info={"card": card, "columns": columns}, ran=ran)


def _open_source(job: Job, source: Mapping[str, Any]) -> tuple[Beton, np.ndarray]:
    if "subset" in source:
        beton = open_beton(job.parent_file(source["subset"], SUBSET))
    else:
        beton, _ = open_split(job, source["data"])
    if "repeat_to" in source:
        return beton, repeat_rows(len(beton), source["repeat_to"], source["seed"])
    if "fraction" in source:
        return beton, source_rows(beton.labels, None, None, source["fraction"], source["seed"])
    return beton, np.arange(len(beton))
