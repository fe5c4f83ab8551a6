"""The `finetune` step: the whole network trained on one of the probes' label subsets."""

from dataclasses import replace

import safetensors.torch
import torch

from tradeoff.data.mixture import Mixture
from tradeoff.evaluation.features import extract
from tradeoff.evaluation.finetune import FineTune
from tradeoff.evaluation.scores import describe_labels, score
from tradeoff.evaluation.settings import Budget, even_batch, finetune_passes
from tradeoff.models.build import seeded
from tradeoff.seeding import mix
from tradeoff.steps import compute
from tradeoff.steps.inputs import Task
from tradeoff.steps.job import Job, Outcome
from tradeoff.steps.probe import save_predictions
from tradeoff.sweep.contrastive.outputs import METHOD_STATE

METRICS = {"finetune_accuracy": "accuracy", "finetune_val_accuracy": "val_accuracy"}
TRAINING = ("epochs", "learning_rate", "momentum", "weight_decay")


def run(job: Job) -> Outcome:
    hardware = compute.set_up(job)
    settings, parent = job.settings, job.parents[job.settings["encoder"]]
    task, budget = Task.open(job, settings["task"]), Budget(**settings["budget"])
    draw, weight = settings["label_draw"], settings["contrastive_weight"]
    labelled, before = task.pool.draw(budget, draw), compute.recipe_of(parent.settings)
    recipe = replace(
        before,
        **{name: settings[name] for name in TRAINING},
        batch_size=even_batch(len(labelled), settings["batch_size"]),
        steps=None,
        warmup=0.0,
        seed=mix(before.seed, "finetune", draw),
    )
    method = compute.method_of(job, parent.settings, **settings.get("method_options", {}))
    method.load_state_dict(safetensors.torch.load_file(job.parent_file(parent.key, METHOD_STATE)))
    with seeded(recipe.seed, "classifier"):
        labels = torch.from_numpy(task.train.labels[labelled])
        model = FineTune(method, labels, int(task.train.labels.max()) + 1, weight)

    images = Mixture([(task.train, labelled)], recipe.image_size)
    passes = finetune_passes(compute.passes_of(parent.settings), weight)
    flops = compute.flops_an_image(parent.settings, passes)
    # Tune's progress.csv has only the columns of the first report.
    placeholders = dict.fromkeys(METRICS)
    progress, ran = compute.train(job, hardware, model, recipe, images, None, flops, placeholders)

    card, chunks = parent.info["card"], task.scored_images(recipe.image_size).chunks()
    logits = extract(model.network(), chunks, card["mean"], card["std"], hardware.device)
    predicted = logits.argmax(dim=1).cpu().numpy()
    save_predictions(job, task, [predicted])
    scores = score(predicted, task.test.labels, task.pool)
    row = {"evaluation": "finetune", "contrastive_weight": weight}
    row |= describe_labels(budget, draw, task.pool) | scores | parent.info["columns"]
    row["collapsed"] |= len(set(predicted)) == 1
    metrics = {name: scores[column] for name, column in METRICS.items()}
    return Outcome([row], metrics=metrics | {"loss": progress.history[-1]["loss"]}, ran=ran)
