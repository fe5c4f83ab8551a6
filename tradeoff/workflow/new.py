"""Writing a first sweep that fits the prepared data, this machine and a number of hours."""

import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, cast

import jinja2
import yaml
from joblib import cpu_count as num_cores

from data_prep.known.catalog import canonical_name
from tradeoff.errors import InputError
from tradeoff.store.store import Store
from tradeoff.study.graph import Study
from tradeoff.workflow.load import load_sweep

if TYPE_CHECKING:
    from tradeoff.study.pretrain.setups import Setup

PUBLIC = "timm/resnet18.a1_in1k"
ADAPT_FROM_PIXELS = 64
"""Smaller images suit a network made for them better than they suit public weights."""
FEWEST_STEPS, MOST_PASSES = 20, {"adapt": 50, "fast": 800}
ENOUGH_FOR_A_WIDTH = 2000
"""After this many updates `convnet` gains little more, unless it is widened."""
SECONDS_A_RUN, SECONDS_A_STEP = 40, 2
"""Starting Ray and the workers, and the report; and a step's own opening and closing."""

TEMPLATE = """\
# Written by `tradeoff new`, to take about {{ "%.2g" % hours }} hours on {{ machine }}.
# `tradeoff plan FILE` shows the work, and `tradeoff run FILE` does it.
{% if pools | length > 1 %}
search:  # Short runs look for the best weights, which then stand beside the plain union.
  sources: {{ ([target] + pools) | text }}
{% else %}
mixtures:  # What to pre-train on. Labels are never used for that.
  {{ ("only " + target)[:80] | text }}: {{ [target] | text }}
{% for pool in pools %}
  {{ ("only " + pool)[:80] | text }}: {{ [pool] | text }}
  both: {{ [target, pool] | text }}
{% endfor %}
{% endif %}
pretrain:
{% if recipe == "adapt" %}
  recipe: adapt  # It continues from public weights, which are also scored untouched.
  init: {{ public }}
{% else %}
  recipe: fast  # A small network from scratch.
  backbone: {name: convnet, width: {{ width }}}  # With more time, a wider one gains more.
{% endif %}
  image_size: {{ image_size }}
  batch_size: {{ batch_size }}
  steps: {{ steps }}  # The same compute for every mixture. This sets the time.
  # augment: {flip: 0}  # If a mirror image is of another class, as with digits.
  # augment: {vertical_flip: 0.5, quarter_turns: true}  # If no side is up, as from a satellite.
{% if public_size %}
encoders:  # The bar: public weights as they are, at the largest size that the time allows.
  public: {source: {{ public }}, image_size: {{ public_size }}}
{% elif recipe == "fast" %}
# With the `timm` extra, and time to spare, set public weights as the bar:
# encoders: {public: {source: {{ public }}, image_size: 64}}
{% elif image_size < 224 %}
# The untouched weights may score much more at their own size. The time did not allow for that bar:
# encoders: {public: {source: {{ public }}, image_size: 224}}
{% endif %}
seeds: [0, 1, 2]  # Three give intervals.
probe:
  target: {{ target | text }}
  labels_per_class: {{ budgets | text }}
  validation: {{ validation }}  # The share of the labels that chooses among the encoders.
  # others: [cifar100]  # More tasks, to measure universality.
"""


@dataclass(frozen=True)
class Draft:
    """What the file's text is filled in with."""

    target: str
    pools: list[str]
    hours: float = 0.0
    machine: str = ""
    recipe: str = "fast"
    width: int = 1
    image_size: int = 32
    batch_size: int = 2
    steps: int = 1000
    public_size: int | None = None
    budgets: Sequence[int] = (1,)
    validation: float = 0.1

    def text(self) -> str:
        pages = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
        pages.filters["text"] = lambda value: json.dumps(value, ensure_ascii=False)
        return pages.from_string(TEMPLATE).render(vars(self), public=PUBLIC)

    def study(self, store: Store) -> Study:
        sweep = load_sweep(yaml.safe_load(self.text()))
        return cast(Study, sweep.expand(sweep.pin(store)))


def new(target: str, pools: Sequence[str], hours: float, store: Store, out: Path | None) -> Path:
    names = [canonical_name(name) for name in (target, *pools)]
    out = out or Path(f"{names[0]}.yaml")
    if not 0 < hours < math.inf:
        raise InputError(f"--hours is {hours:g}. Give a number above 0, such as 0.5.")
    if out.exists():
        raise InputError(f"{out} exists already. Remove it, or give another file with --out.")
    draft = _for_the_data(Draft(names[0], list(dict.fromkeys(names))[1:]), store)
    text = _for_the_time(draft, store, hours).text()
    try:
        out.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
    return out


def _for_the_data(draft: Draft, store: Store) -> Draft:
    """The recipe, the sizes and the label budgets."""
    study = draft.study(store)
    data = study.tasks[0].dataset
    share = min(0.3, max(0.1, math.ceil(100 * 300 / data.train_images) / 100))
    draft = replace(draft, validation=share)
    fewest = min(count for count in draft.study(store).tasks[0].pool if count)
    budgets = [count for count in (5, 20, 100) if 1.5 * count <= fewest] + [min(fewest, 500)]
    smallest = min(d.train_images + d.unlabeled_images for d in study.datasets.values())
    draft = replace(draft, budgets=budgets, batch_size=min(64, smallest))
    if data.image_size >= ADAPT_FROM_PIXELS and find_spec("timm"):
        return replace(draft, recipe="adapt", image_size=min(data.image_size, 224))
    return replace(draft, image_size=min(data.image_size, 32))


def _for_the_time(draft: Draft, store: Store, hours: float) -> Draft:
    """The updates, the width, the bar's size and, if need be, a smaller image size."""
    import torch

    gpus, study = torch.cuda.device_count(), draft.study(store)
    slots, speed = gpus or num_cores(), _flops_a_second(study.sweep.pretrain[0])
    machine = f"{slots} {'GPU' if gpus else 'CPU core'}{'s' * (slots > 1)}"

    def seconds(draft: Draft) -> float:
        graph = draft.study(store)
        each = [SECONDS_A_STEP + step.work / speed for step in [*graph.steps, *graph.foreseen]]
        longest = max(each)  # The trainings, which are all of one length.
        waves = math.ceil(sum(each) / slots / longest - 0.25)
        return SECONDS_A_RUN + max(sum(each) / slots, waves * longest)

    for size in (size for size in (128, 96, 64) if size < draft.image_size):
        if seconds(replace(draft, steps=10 * FEWEST_STEPS)) > 3600 * hours:
            draft = replace(draft, image_size=size)
    draft = replace(draft, steps=FEWEST_STEPS)
    if (least := seconds(draft)) > 3600 * hours:
        raise InputError(
            f"--hours {hours:g} is too little: the shortest study of these data takes about "
            f"{math.ceil(least / 36) / 100:g} hours on {machine}."
        )
    if find_spec("timm"):
        spare = least + (3600 * hours - least) / 4
        sizes = (size for size in (224, 128, 64) if size > draft.image_size)
        bars = (replace(draft, public_size=size) for size in sizes)
        draft = next((bar for bar in bars if seconds(bar) <= spare), draft)
    for width in (2, 3, 4, 6, 8) if draft.recipe == "fast" else ():
        if seconds(replace(draft, width=width, steps=ENOUGH_FOR_A_WIDTH)) <= 3600 * hours:
            draft = replace(draft, width=width)
    images = sum(d.train_images + d.unlabeled_images for d in study.datasets.values())
    low, high = FEWEST_STEPS, max(FEWEST_STEPS, MOST_PASSES[draft.recipe] * images // 64)
    while high > 1.02 * low + 1:
        middle = round(math.sqrt(low * high))
        fits = seconds(replace(draft, steps=middle)) <= 3600 * hours
        low, high = (middle, high) if fits else (low, middle)
    draft = replace(draft, steps=int(float(f"{low:.2g}")))
    return replace(draft, hours=seconds(draft) / 3600, machine=machine)


def _flops_a_second(setup: "Setup") -> float:
    """Of real updates on noise, with what one trial gets: a GPU, or one core."""
    import torch

    from tradeoff.bench.timing import seconds
    from tradeoff.models.build import build_backbone, build_method, freeze_all_but
    from tradeoff.training.accelerate import STEPS_BEFORE_CAPTURE, FastStep
    from tradeoff.training.hardware import Hardware, keep_freed_memory
    from tradeoff.training.loop import Trainer
    from tradeoff.training.step import TrainStep

    hardware, recipe = Hardware.detect(torch.cuda.is_available()), setup.recipe(0)
    on_gpu = hardware.device.type == "cuda"
    recipe = recipe if on_gpu or recipe.side <= 64 else replace(recipe, image_size=64)
    torch.set_num_threads(1)
    keep_freed_memory()
    network = build_backbone(setup.network, 0)
    if recipe.train_blocks:
        freeze_all_but(setup.network, network, recipe.train_blocks)
    step = TrainStep(build_method(setup.method.spec, network, recipe), recipe, hardware)
    trainer, shape = Trainer(FastStep(step), recipe, 10**6), (recipe.image_size,) * 2
    images = torch.randint(256, (recipe.batch_size, *shape, 3), dtype=torch.uint8)
    batch = images.to(hardware.device), torch.arange(recipe.batch_size, device=hardware.device)
    for _ in range(STEPS_BEFORE_CAPTURE + 1 if on_gpu else 1):
        trainer.advance(*batch)
    times, until = [], time.monotonic() + 2
    while time.monotonic() < until:
        times.append(seconds(lambda: trainer.advance(*batch), hardware.device))
    flops = recipe.batch_size * recipe.flops_an_image(setup.network, setup.method.spec.settings)
    return flops * len(times) / sum(times)
