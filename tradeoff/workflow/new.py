"""Writing a first sweep that fits the prepared data, this machine and a number of hours."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from itertools import zip_longest
from pathlib import Path
from statistics import median
from typing import cast

import jinja2
import yaml

from data_prep.catalog import canonical_name
from tradeoff.engine.cost import wall_seconds
from tradeoff.engine.sweep import Sweep
from tradeoff.errors import InputError
from tradeoff.store.store import Store
from tradeoff.study.plan import Study
from tradeoff.training.needs import batch_for_a_gpu
from tradeoff.workflow.load import load_sweep
from tradeoff.workflow.rates import save_rates
from tradeoff.workflow.speeds import Speeds

RESNET, DINO = "timm/resnet18.a1_in1k", "facebook/dinov2-small"
PUBLIC = {"resnet18": (RESNET, (224, 128, 96, 64)), "dinov2": (DINO, (224, 168, 112, 84, 56))}
"""Each with the image sizes to try. DINOv2 takes multiples of its 14-pixel patch."""
ADAPT_FROM_PIXELS = 64
"""Smaller images suit a network made for them better than they suit public weights."""
ADAPTED = {
    "dinov2": {"keep_blocks": 9, "train_blocks": 2, "learning_rate": "3e-4"}
    | {"image_size": 112, "view_size": 70},
    "resnet18": {"keep_blocks": 3, "train_blocks": 1, "image_size": 128, "view_size": 64},
}
"""How each is best continued, the better one first."""
FEWEST_STEPS = {"adapt": 60, "strong": 100, "fast": 500}
MOST_PASSES = {"adapt": 3, "strong": 800, "fast": 800}
"""Public weights that are continued for long lose more than they gain."""
FEW_LABELS = 1000
"""Up to here, a validation split would be too small to choose by, and would waste labels."""
SECONDS_A_RUN = 35
"""Starting Ray and the workers, and the report."""

TEMPLATE = """\
# Written by `tradeoff new`, to take about {{ "%.2g" % hours }} hours on {{ machine }}.
# `tradeoff plan FILE` shows the work, and `tradeoff run FILE` does it.
{% if sizes %}
encoders:  # Public weights as they are. They run first, and pre-training has to beat them.
{% for name, size in sizes.items() %}
  {{ name }}: {source: {{ public[name][0] }}, image_size: {{ size }}}
{% endfor %}
{% endif %}
{% for name in public if name not in sizes %}
# Left out, {{ "for lack of time" if has_timm else "since the `timm` extra is missing" }}: \
the public weights {{ public[name][0] }}.
{% endfor %}
{% if not steps %}
# Left out, for lack of time: pre-training. More --hours would compare it with the above.
{% elif pools | length > 1 %}
search:  # Short runs, then a few full ones, look for the best weights to set beside the union.
  sources: {{ ([target] + pools) | text }}
{% else %}
mixtures:  # What to pre-train on. Labels are never used for that.
  {{ ("only " + target)[:80] | text }}: {{ [target] | text }}
{% for pool in pools %}
  {{ ("only " + pool)[:80] | text }}: {{ [pool] | text }}
  both: {{ [target, pool] | text }}
{% endfor %}
{% endif %}
{% if steps %}
pretrain:
{% if recipe == "adapt" %}
  recipe: adapt  # It continues from public weights, which are also scored untouched.
  init: {{ public[start][0] }}
{% for name, value in adapted[start].items() %}
  {{ name }}: {{ value }}
{% endfor %}
{% else %}
  recipe: {{ recipe }}  # From scratch. With `strong`, the network grows with `steps`.
  image_size: {{ image_size }}
{% endif %}
  batch_size: {{ batch_size }}
  steps: {{ steps }}  # The same compute for every mixture. This sets the time.
{% if recipe == "fast" %}
  augment: {flip: 0}  # A mirrored digit or sign is another.
{% else %}
  # augment: {flip: 0.5, vertical_flip: 0.5, quarter_turns: true}  # If no side is up.
{% endif %}
seeds: [0, 1, 2]  # Three give intervals.
{% endif %}
probe:  # The baselines `pixels` and `patches` are scored too.
  target: {{ target | text }}
  labels_per_class: [{{ budgets | join(", ") }}]  # A smaller class gives what it has.
{% if validation == "folds" %}
  validation: folds  # Cross-validation chooses among the encoders, so every label counts.
{% else %}
  validation: {{ validation }}  # The share of the labels that chooses among the encoders.
{% endif %}
  evaluations: [tuned]
  # others: [cifar100]  # More tasks, to measure universality.
"""


@dataclass(frozen=True)
class Draft:
    """What the file's text is filled in with. With no `steps`, it has no pre-training."""

    target: str
    pools: list[str]
    hours: float = 0.0
    machine: str = ""
    sizes: Mapping[str, int] = field(default_factory=dict)
    """Of the public weights that it has."""
    recipe: str = "strong"
    start: str = "resnet18"
    """The public weights that `adapt` continues."""
    image_size: int = 32
    batch_size: int = 2
    steps: int = 1000
    budgets: Sequence[int | str] = (1,)
    validation: float | str = "folds"

    def text(self) -> str:
        pages = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
        pages.filters["text"] = lambda value: json.dumps(value, ensure_ascii=False)
        known = {"public": PUBLIC, "adapted": ADAPTED, "has_timm": bool(find_spec("timm"))}
        return pages.from_string(TEMPLATE).render(vars(self) | known)

    def sweep(self) -> Sweep:
        return load_sweep(yaml.safe_load(self.text()))


class Fitting:
    """Fits a draft to its data and to this machine."""

    def __init__(self, draft: Draft, store: Store) -> None:
        sweep = replace(
            draft, sizes=dict.fromkeys(PUBLIC, 224) if find_spec("timm") else {}
        ).sweep()
        self.pins, self.speeds = sweep.pin(store), Speeds()
        self.datasets = cast(Study, sweep.expand(self.pins)).datasets
        self.data = self.datasets[draft.target]

    def study(self, draft: Draft) -> Study:
        return cast(Study, draft.sweep().expand(self.pins))

    def seconds(self, draft: Draft) -> float:
        study = self.study(draft)
        rates = self.speeds.rates(study)
        priced = [(step, rates[step.rate_key]) for step in [*study.steps, *study.forecast]]
        slots, on_gpus = self.speeds.slots, bool(self.speeds.gpus)
        return SECONDS_A_RUN + wall_seconds(priced, slots, on_gpus, study.forecast)

    def for_the_data(self, draft: Draft) -> Draft:
        """The recipe, its sizes, the validation and the label budgets."""
        data = self.data
        if data.train_images > FEW_LABELS:
            draft = replace(draft, validation=min(0.3, max(0.1, round(500 / data.train_images, 2))))
        usual = median(count for count in data.class_counts if count)
        budgets = [count for count in (5, 20, 100) if 2 * count <= usual]
        smallest = min(d.train_images + d.unlabeled_images for d in self.datasets.values())
        most = "all" if usual <= 1000 else 500
        draft = replace(draft, budgets=[*budgets, most])
        if data.image_size >= ADAPT_FROM_PIXELS and find_spec("timm"):
            draft, batch = replace(draft, recipe="adapt"), 64
        else:
            draft = replace(draft, image_size=min(data.image_size, 32))
            batch = max(128, batch_for_a_gpu(smallest) if self.speeds.gpus else 0)
        return replace(draft, batch_size=max(2, min(batch, smallest)))

    def with_public_weights(self, draft: Draft, limit: float) -> Draft:
        """As large as the time allows, up to 3.5 times the stored size, which adds no more."""
        sizes = {
            name: [size for size in each if size <= 3.5 * self.data.image_size] or each[-1:]
            for name, (_, each) in (PUBLIC.items() if find_spec("timm") else ())
        }
        chosen: dict[str, int] = {}
        for turn in zip_longest(*([(name, n) for n in each[::-1]] for name, each in sizes.items())):
            for name, size in filter(None, turn):
                if self.seconds(replace(draft, sizes=chosen | {name: size})) <= limit:
                    chosen[name] = size
        return replace(draft, sizes=chosen)

    def with_pretraining(self, draft: Draft, limit: float) -> Draft | None:
        """`fast` where it can train twice as much as `strong`, whose features take longer."""
        found = self._longest(draft, limit)
        if draft.recipe != "strong" or (found and found.steps >= FEWEST_STEPS["fast"]):
            return found
        batch = max(draft.batch_size // 2, min(draft.batch_size, 64))
        fast = self._longest(replace(draft, recipe="fast", batch_size=batch), limit)
        return fast if self._flops(fast) >= 2 * self._flops(found) else found

    def _flops(self, draft: Draft | None) -> float:
        return self.study(draft).pretrained[0].step.work if draft else 0

    def _longest(self, draft: Draft, limit: float) -> Draft | None:
        """The best start that leaves enough updates, and those. None if too few fit."""
        fewest = FEWEST_STEPS[draft.recipe]
        starts = ADAPTED if draft.recipe == "adapt" else [draft.start]
        for start in starts:
            if self.seconds(draft := replace(draft, start=start, steps=fewest)) <= limit:
                break
        else:
            return None
        images = sum(d.train_images + d.unlabeled_images for d in self.datasets.values())
        low, high = fewest, max(300, MOST_PASSES[draft.recipe] * images // draft.batch_size)
        while high > 1.02 * low + 1:
            middle = round(math.sqrt(low * high))
            fits = self.seconds(replace(draft, steps=middle)) <= limit
            low, high = (middle, high) if fits else (low, middle)
        return replace(draft, steps=low - low % 10 ** (len(str(low)) - 2))


def new(target: str, pools: Sequence[str], hours: float, store: Store, out: Path | None) -> Path:
    names = [canonical_name(name) for name in (target, *pools)]
    out = out or Path(f"{names[0]}.yaml")
    if not 0 < hours < math.inf:
        raise InputError(f"--hours is {hours:g}. Give a number above 0, such as 0.5.")
    if out.exists():
        raise InputError(f"{out} exists already. Remove it, or give another file with --out.")
    draft, limit = Draft(names[0], list(dict.fromkeys(names))[1:]), 3600 * hours
    fitting = Fitting(draft, store)
    frozen = replace(fitting.for_the_data(draft), steps=0)
    half = (limit + fitting.seconds(frozen)) / 2
    found = fitting.with_pretraining(fitting.with_public_weights(frozen, half), limit)
    if not found and (draft.pools or fitting.seconds(frozen) > limit):
        least = fitting.seconds(
            replace(frozen, steps=FEWEST_STEPS[frozen.recipe] * bool(draft.pools))
        )
        raise InputError(
            f"--hours {hours:g} is too little: the shortest study of these data takes about "
            f"{math.ceil((1 + bool(draft.pools)) * least / 36) / 100:g} hours on {fitting.speeds}."
        )
    draft = fitting.with_public_weights(found or frozen, limit * 1.03)
    draft = replace(draft, hours=fitting.seconds(draft) / 3600, machine=str(fitting.speeds))
    try:
        out.write_text(draft.text(), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
    if store.exists:
        save_rates(store, fitting.speeds.rates(fitting.study(draft)))
    return out
