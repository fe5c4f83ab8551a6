"""Warnings about a sweep that will run, but whose numbers could mislead."""

from collections import defaultdict
from collections.abc import Iterator

from tradeoff.sweep.contrastive.arms import Arm
from tradeoff.sweep.contrastive.expand import Study
from tradeoff.sweep.contrastive.settings import ContrastiveSweep

UNEQUAL_ABOVE = 1.05


def advise(study: Study) -> list[str]:
    arms = [arm for arm in study.arms if arm.pretrain]
    found = [*_unequal_compute(arms), *_long_queues(arms), *_shortages(arms), *study.skipped]
    found += [*_bare_ones(study.sweep), *_uncompared(study.sweep), *_stand_ins(study.sweep)]
    return list(dict.fromkeys(found))


def _unequal_compute(arms: list[Arm]) -> Iterator[str]:
    compared: dict[int, list[Arm]] = defaultdict(list)
    for arm in arms:
        compared[id(arm.pretrain)].append(arm)
    for group in compared.values():
        least, most = (pick(group, key=lambda arm: arm.updates) for pick in (min, max))
        if most.updates > UNEQUAL_ABOVE * least.updates:
            yield (
                f"Unequal compute: `{most.columns['mixture']}` gets "
                f"{most.updates / least.updates:.1f} times the updates of "
                f"`{least.columns['mixture']}`, so a difference between them is not due to the "
                "data alone. `steps` in place of `epochs` gives each the same."
            )


def _long_queues(arms: list[Arm]) -> Iterator[str]:
    for arm in arms:
        assert arm.pretrain is not None
        queue = arm.pretrain.method.options.get("queue_size")
        if isinstance(queue, int) and queue >= sum(part.distinct for part in arm.parts):
            yield (
                f"The queue of `{arm.columns['method']}` holds {queue:,} keys, at least as many as "
                f"`{arm.columns['mixture']}` has images, so every image meets itself in it. "
                "Lower `queue_size`."
            )


def _shortages(arms: list[Arm]) -> Iterator[str]:
    fewest: dict[tuple[str, str, int], int] = {}
    for arm in arms:
        for part in arm.parts:
            if part.source.images and part.distinct < part.source.images:
                asked = arm.columns["mixture"], part.source.dataset, part.source.images
                fewest[asked] = min(part.distinct, fewest.get(asked, part.distinct))
    for (mixture, dataset, images), distinct in fewest.items():
        yield (
            f"`{mixture}` asks for {images:,} images of `{dataset}` and gets {distinct:,} "
            "distinct ones."
        )


def _bare_ones(sweep: ContrastiveSweep) -> Iterator[str]:
    for section in ("probe", "finetune"):
        if (sweep.document.tree.get(section) or {}).get("label_fractions") in ("1", ["1"]):
            yield f"`{section}.label_fractions` is 1, which is all the labels. Write 1% or 100%."


def _uncompared(sweep: ContrastiveSweep) -> Iterator[str]:
    """Fine-tuning that would be paid for, and then have no probe to stand beside."""
    probe = sweep.probe
    for tune in (point.value for point in sweep.finetune):
        for budget in tune.budgets(probe):
            if budget not in probe.budgets:
                yield (
                    f"Fine-tuning at {budget} cannot be compared with probing. Add that budget to "
                    "`probe`."
                )
        if tune.label_draws > probe.label_draws:
            yield (
                f"The report compares only {probe.label_draws} of fine-tuning's {tune.label_draws} "
                "label draws, since the probes have no more. Raise `probe.label_draws`."
            )


def _stand_ins(sweep: ContrastiveSweep) -> Iterator[str]:
    for name, outside in sweep.encoders.items():
        if outside.folder_is_missing(sweep.document):
            yield (
                f"There is no folder {outside.source} here, so `{name}` has the weights that any "
                "sweep last copied into the store from a folder written that way."
            )
