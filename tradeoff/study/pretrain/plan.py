"""The encoders that a sweep compares, and the kinds of step that make them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tradeoff.data.order import share
from tradeoff.engine.graph import Input, Spec, Step
from tradeoff.models.backbones import Backbone, named
from tradeoff.models.backbones.timm import Timm
from tradeoff.models.methods import MethodSpec
from tradeoff.specs import Ref, Unordered, later, to_json
from tradeoff.study.encoders import EncoderPlan
from tradeoff.study.sections.finetune import MANY_LABELS
from tradeoff.study.sections.outside import card_of
from tradeoff.study.sections.setups import Setup
from tradeoff.study.sections.sweep import INITIAL, SCRATCH, UNTRAINED
from tradeoff.study.sources import DatasetInfo, DrawnSource, SourceSpec, SubsetSpec
from tradeoff.training.needs import decoding_seconds, training_gb, view_sides
from tradeoff.training.recipe import Recipe

METHOD_STATE = "method.safetensors"
"""What pre-training keeps besides the encoder: its heads, momentum encoder and queue too."""
BASELINES, BASELINE_SIZE = {"pixels": "pixels", "patches": "whitened_patches"}, 32
"""The backbone of each baseline, and the most pixels a side that it sees."""
SMALLER_SCRATCH = 26
"""A few epochs learn about as much from this size as from 32, in two thirds of the time."""
SHAPES_THE_STEP = ("optimizer", "views", "view_size", "crop_from", "train_blocks")
"""The fields of a recipe, besides its two sizes, that change what an update costs."""


@dataclass(frozen=True)
class PretrainSpec(Spec):
    kind = "pretrain"
    runner = "tradeoff.study.pretrain.run:pretrain"
    gpus = 1
    trains = True

    sources: Unordered[SourceSpec]
    method: MethodSpec
    backbone: Backbone
    recipe: Recipe
    init: Ref | None = later(None)
    """The encoder whose weights it starts from."""

    def config(self) -> dict[str, Any]:
        return to_json(self.recipe)


@dataclass(frozen=True, kw_only=True)
class SnapshotSpec(PretrainSpec):
    """The weights of a pre-training after some of its updates.

    A pre-training that knows of this step leaves them for it. Otherwise it trains that far again.
    """

    kind = "snapshot"
    runner = "tradeoff.study.pretrain.run:snapshot"
    trains = False

    finished: Ref
    """The whole pre-training."""
    updates: int


@dataclass(frozen=True)
class UntrainedSpec(Spec):
    """The random weights that pre-training starts from."""

    kind = "untrained"
    runner = "tradeoff.study.pretrain.run:untrained"

    backbone: Backbone
    image_size: int
    seed: int
    fitted_to: Unordered[SourceSpec] | None = later(None)
    """For a backbone that is fitted to data."""


@dataclass(frozen=True)
class BaselineSpec(UntrainedSpec):
    """An encoder that needs no training, which pre-training has to beat."""

    kind = "baseline"
    goes_first = True


@dataclass(frozen=True)
class OutsideSpec(Spec):
    """Weights from outside the store, untouched."""

    kind = "outside"
    runner = "tradeoff.study.pretrain.run:outside"
    goes_first = True

    weights: Ref
    image_size: int | None
    """None for the encoder's own."""


@dataclass(frozen=True)
class JoinedSpec(Spec):
    """Encoders that are read side by side. It has no weights, and gives them one key."""

    kind = "joined"
    runner = "tradeoff.study.pretrain.run:joined"
    goes_first = True

    members: tuple[Ref, ...]


SPECS = (
    SubsetSpec,
    PretrainSpec,
    SnapshotSpec,
    UntrainedSpec,
    BaselineSpec,
    OutsideSpec,
    JoinedSpec,
)


def source_specs(sources: tuple[DrawnSource, ...]) -> Unordered[SourceSpec]:
    total_weight = sum(drawn.source.weight or 0 for drawn in sources) if len(sources) > 1 else 0
    return Unordered(drawn.spec(total_weight) for drawn in sources)


def pretrained(
    mixture: str,
    sources: tuple[DrawnSource, ...],
    setup: Setup,
    seed: int,
    init: Step | None,
    at: Iterable[float] = (),
) -> EncoderPlan:
    """Plans the pre-training of one mixture under one setup and seed.

    `at` are the shares of its updates at which it will have a `snapshot`.
    """
    recipe, backbone, method = setup.recipe(seed), setup.network, setup.method.spec
    updates = recipe.num_steps(sum(drawn.size for drawn in sources))
    columns = _columns(mixture, setup.method.label, setup.start.label, seed, setup.init)
    columns |= setup.axes
    shape = {name: value for name, value in to_json(recipe).items() if name in SHAPES_THE_STEP}
    largest = max(drawn.dataset.photo_size for drawn in sources)
    decoding = decoding_seconds(largest, view_sides(recipe, method.settings))
    step = Step(
        PretrainSpec(source_specs(sources), method, backbone, recipe, init),
        columns,
        updates * recipe.batch_size * recipe.flops_an_image(backbone, method.settings),
        [method, backbone.label, recipe.batch_size, recipe.image_size, *([shape] if shape else [])],
        hints={"snapshots": [_updates_at(point, updates) for point in at]},
        gpu_gb=training_gb(recipe, backbone, method.settings, sum(drawn.size for drawn in sources)),
        decoding_seconds=updates * recipe.batch_size * decoding,
    )
    return EncoderPlan(step, columns, backbone, recipe.image_size, setup, sources, updates)


def snapshot(plan: EncoderPlan, progress: float) -> EncoderPlan:
    """A pre-trained encoder as it was after that share of its updates."""
    updates, columns = _updates_at(progress, plan.updates), {**plan.columns, "progress": progress}
    spec = SnapshotSpec(**vars(plan.step.spec), finished=plan.step, updates=updates)
    step = Step(spec, columns, speed_depends_on=plan.step.speed_depends_on)
    return replace(plan, step=step, columns=columns, updates=updates)


def _updates_at(progress: float, updates: int) -> int:
    return max(1, share(progress, updates))


def untrained(setup: Setup, seed: int, datasets: Iterable[DatasetInfo]) -> EncoderPlan:
    """Plans the random weights that pre-training starts from.

    All methods and mixtures share it, so a stem is fitted to all the mixtures' data sets.
    """
    backbone, size = setup.network, setup.image_size
    columns = _columns(UNTRAINED, "none", backbone.label, seed)
    columns |= {"image_size": size} if "image_size" in setup.axes else {}
    data = Unordered(dataset.whole() for dataset in datasets) if backbone.fits_data else None
    return EncoderPlan(
        Step(UntrainedSpec(backbone, size, seed, data), columns), columns, backbone, size
    )


def baseline(name: str, shown_as: str, target: DatasetInfo) -> EncoderPlan:
    """Plans an encoder that needs no training.

    It has no seed. Its dictionary, if it has one, is drawn once from the target's images.
    """
    backbone, size = named(BASELINES[name]), min(BASELINE_SIZE, target.image_size)
    columns = _columns(shown_as, "none", backbone.label, None)
    data = Unordered([target.whole()]) if backbone.fits_data else None
    step = Step(BaselineSpec(backbone, size, 0, data), columns)
    return EncoderPlan(step, columns, backbone, size)


def initial(setup: Setup, weights: Input) -> EncoderPlan:
    """The weights of `init`, at the size at which they are continued, and with no block cut."""
    backbone, size = setup.start, setup.image_size
    columns = _columns(INITIAL, "none", backbone.label, None, setup.init)
    columns |= {"image_size": size} if "image_size" in setup.axes else {}
    return EncoderPlan(
        Step(OutsideSpec(weights, size), columns), columns, backbone, size, weights=weights
    )


def outside(name: str, weights: Input, image_size: int | None) -> EncoderPlan:
    columns, card = _columns(name, "outside", weights.id, None), card_of(weights)
    backbone = card.backbone if card else Timm(weights.id)
    size = image_size or (card.image_size if card else Timm(weights.id).native_size)
    return EncoderPlan(
        Step(OutsideSpec(weights, image_size), columns), columns, backbone, size, weights=weights
    )


def joined(name: str, members: Sequence[EncoderPlan]) -> EncoderPlan:
    """Plans encoders that are read side by side.

    It takes its method, seed and grid axes from a member that is pre-trained, if one is.
    """
    lead = max(members, key=lambda plan: (bool(plan.setup), plan.columns["seed"] is not None))
    backbones = " + ".join(plan.columns["backbone"] for plan in members)
    columns = {**lead.columns, "mixture": name, "backbone": backbones}
    step = Step(JoinedSpec(tuple(plan.step for plan in members)), columns)
    return EncoderPlan(step, columns, lead.backbone, lead.image_size, members=tuple(members))


def scratch(target: DatasetInfo, most_labels: int) -> EncoderPlan:
    """The new network that is trained on the labels alone. Its stem is fitted to the target."""
    largest = SMALLER_SCRATCH if most_labels >= MANY_LABELS else BASELINE_SIZE
    backbone, size = named("supnet"), min(max(target.image_size, 16), largest)
    columns = _columns(SCRATCH, "none", backbone.label, None)
    step = Step(UntrainedSpec(backbone, size, 0, Unordered([target.whole()])), columns)
    return EncoderPlan(step, columns, backbone, size)


def _columns(
    mixture: str, method: str, backbone: str, seed: int | None, init: str | None = None
) -> dict[str, Any]:
    found = {"mixture": mixture, "method": method, "backbone": backbone, "seed": seed}
    return found | ({"init": init} if init else {})
