"""Warnings about a sweep that will run, but whose numbers could mislead."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from data_prep.catalog import KNOWN, OVERLAPS
from tradeoff.report.verdict import too_little_validation
from tradeoff.study.encoders import EncoderPlan
from tradeoff.study.sections.outside import folder_is_missing
from tradeoff.study.sections.sweep import Sections
from tradeoff.study.sources import DatasetInfo
from tradeoff.study.tasks import TaskPlan

UNEQUAL_ABOVE = 1.05


def advise(
    sweep: Sections,
    pretrained: Sequence[EncoderPlan],
    parts: Sequence[EncoderPlan],
    tasks: Sequence[TaskPlan],
    datasets: Mapping[str, DatasetInfo],
) -> list[str]:
    trained = [*pretrained, *parts]
    found = [*_overlaps(sweep), *_unequal_compute(pretrained), *_long_queues(trained)]
    found += [*_short_runs(trained), *_shortages(pretrained), *_frozen_noise(sweep)]
    found += _enlarged(sweep, {**datasets, **{task.name: task.dataset for task in tasks}})
    found += [reason for task in tasks for reason in task.skipped]
    found += [*_bare_ones(sweep), *_uncompared(sweep), *_stand_ins(sweep), *_small_split(tasks[0])]
    return list(dict.fromkeys([*found, *_unused_labels(tasks[0])]))


def _overlaps(sweep: Sections) -> Iterator[str]:
    used = {source.dataset for sources in sweep.mixtures.values() for source in sources}
    for (dataset, task), reason in OVERLAPS.items():
        if dataset in used and task in sweep.tasks:
            yield f"Known overlap of `{dataset}` with the test images of `{task}`: {reason}"


def _unequal_compute(plans: Sequence[EncoderPlan]) -> Iterator[str]:
    compared = defaultdict(list)
    for plan in plans:
        compared[plan.setup].append(plan)
    for group in compared.values():
        least, most = (pick(group, key=lambda plan: plan.updates) for pick in (min, max))
        if most.updates > UNEQUAL_ABOVE * least.updates:
            yield (
                f"Unequal compute: `{most.columns['mixture']}` gets "
                f"{most.updates / least.updates:.1f} times the updates of "
                f"`{least.columns['mixture']}`, so a difference between them is not due to the "
                "data alone. Set `steps` in place of `epochs` to give each the same number."
            )


def _long_queues(plans: Sequence[EncoderPlan]) -> Iterator[str]:
    for plan in plans:
        queue = plan.setup and plan.setup.method.options.get("queue_size")
        if isinstance(queue, int) and queue >= plan.distinct_images:
            yield (
                f"The queue of `{plan.columns['method']}` holds {queue:,} keys, at least as many "
                f"as `{plan.columns['mixture']}` has images, so every image is compared with its "
                "own earlier embedding. Lower `queue_size`."
            )


def _short_runs(plans: Sequence[EncoderPlan]) -> Iterator[str]:
    for plan in plans:
        slow = plan.setup.method.spec.settings.slow_start if plan.setup else None
        if slow and plan.updates < slow[0]:
            yield (
                f"Under {slow[0]:,} updates is too short for `{plan.columns['method']}`, which can "
                f"then end no better than it began. Raise `steps`, {slow[1]}, or use "
                "`recipe: fast`."
            )


def _shortages(plans: Sequence[EncoderPlan]) -> Iterator[str]:
    fewest: dict[tuple[str, str, int], int] = {}
    for plan in plans:
        for drawn in plan.sources:
            if drawn.source.images and drawn.distinct < drawn.source.images:
                asked = plan.columns["mixture"], drawn.source.dataset, drawn.source.images
                fewest[asked] = min(drawn.distinct, fewest.get(asked, drawn.distinct))
    for (mixture, dataset, images), distinct in fewest.items():
        yield (
            f"`{mixture}` asks for {images:,} images of `{dataset}` and gets {distinct:,} "
            "distinct ones, because there are no more to draw from."
        )


def _frozen_noise(sweep: Sections) -> Iterator[str]:
    if any(setup.recipe(0).train_blocks and not setup.init for setup in sweep.pretrain):
        yield (
            "With `train_blocks` and no `init`, the first blocks keep their random weights. Give "
            "weights to start from in `init`, or remove `train_blocks`."
        )


def _enlarged(sweep: Sections, datasets: Mapping[str, DatasetInfo]) -> Iterator[str]:
    """Warns of data sets that are stored smaller than the network sees them.

    A known set at its published size is spared, if the sweep has one that needs the pixels.

    Given weights may well read an image better once it is enlarged.
    """
    size = max((setup.image_size for setup in sweep.pretrain if not setup.init), default=0)
    needed = any(data.image_size >= size for data in datasets.values())
    small = [
        f"`{name}` ({data.image_size})"
        for name, data in datasets.items()
        if data.image_size < size
        and not (needed and name in KNOWN and data.image_size >= KNOWN[name].image_size)
    ]
    if small:
        yield (
            f"`image_size` is {size}, more than the stored size of {', '.join(small)}. Enlarging "
            "adds no detail. If the originals are larger, prepare them again with `--size`."
        )


def _small_split(target: TaskPlan) -> Iterator[str]:
    if target.spec.validation != "folds":
        for problem in too_little_validation(target.num_validation, target.validation_groups):
            yield (
                f"{problem} Set `validation: folds` under `probe` to cross-validate over all the "
                "labels instead."
            )


def _unused_labels(target: TaskPlan) -> Iterator[str]:
    used, known = target.num_labels(target.budgets[-1]), sum(target.counts)
    if target.name not in KNOWN and 2 * used < known <= 1000:
        yield (
            f"The choice is made with {used} of the {known} labels of `{target.name}`, but the "
            "exported model is fitted on all of them, and another model may be best there. Add "
            "`all` to `probe.labels_per_class`."
        )


def _bare_ones(sweep: Sections) -> Iterator[str]:
    for section in ("probe", "finetune"):
        if (sweep.document.tree.get(section) or {}).get("label_fractions") in ("1", ["1"]):
            yield f"`{section}.label_fractions` is 1, which is all the labels. Write 1% or 100%."


def _uncompared(sweep: Sections) -> Iterator[str]:
    """Warns of fine-tuning that would be paid for, and then have no probe to stand beside."""
    probe = sweep.probe
    for tune in (combination.value for combination in sweep.finetune):
        for budget in tune.budgets(probe):
            if budget not in probe.budgets:
                yield (
                    f"Fine-tuning at {budget} cannot be compared with probing. Add that budget to "
                    "`probe`."
                )
        if (draws := tune.num_draws(probe)) > probe.label_draws:
            yield (
                f"The report compares only {probe.label_draws} of fine-tuning's {draws} "
                "label draws, since the probes have no more. Raise `probe.label_draws`."
            )


def _stand_ins(sweep: Sections) -> Iterator[str]:
    for source, where in sweep.outside_weights.items():
        if folder_is_missing(source, sweep.document):
            yield (
                f"There is no folder {source} here, nor such a file, so `{where[-1]}` has the "
                "weights that this sweep last copied into the store under that name."
            )
