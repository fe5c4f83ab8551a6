"""The `pretrain` section: one grid of setups, or a list of grids."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Annotated, Any

from data_prep.catalog import MAX_IMAGE_SIZE, MIN_IMAGE_SIZE
from tradeoff.config.document import NAMED, Document, Where
from tradeoff.config.reading import (
    MAX_GRID,
    as_list,
    fields_of,
    read_choice,
    read_grid,
    read_list,
    refuse_repeats,
    shown,
)
from tradeoff.config.spelling import match
from tradeoff.data.augment import Augment
from tradeoff.fields import INLINE, BatchSize, Count, Limits
from tradeoff.models.backbones import Backbone, named
from tradeoff.models.backbones.timm import timm_model
from tradeoff.models.methods import METHODS
from tradeoff.specs import hints
from tradeoff.study.sections.choices import (
    MethodChoice,
    OptimizerChoice,
    OptimizerRates,
    read_backbones,
    read_methods,
    read_optimizers,
)
from tradeoff.study.sections.outside import read_source
from tradeoff.training.named_recipes import RECIPES
from tradeoff.training.recipe import CropFrom, Decay, Recipe

DEFAULT_EPOCHS, USUAL_IMAGES = 800, 50_000
"""All mixtures must get the same network, and by default the same updates. So both are sized for
epochs of this many images, as CIFAR-10 has."""
CHOICES = ("recipe", "init", "method", "backbone", "optimizer")
Side = Annotated[int, Limits(ge=MIN_IMAGE_SIZE, le=MAX_IMAGE_SIZE)]


@dataclass(frozen=True)
class RecipeFields(OptimizerRates):
    """A recipe as the file gives it. `Setup.completed` fills in what is None."""

    epochs: Count | None = None
    steps: Count | None = None
    batch_size: BatchSize = 512
    image_size: Side | None = None
    decay: Decay = "cosine"
    views: Annotated[int, Limits(ge=1, le=32)] | None = None
    view_size: Side | None = None
    crop_from: CropFrom = "resized"
    train_blocks: Count | None = None
    keep_blocks: Count | None = None
    augment: Augment = field(default_factory=Augment)

    def __post_init__(self) -> None:
        if self.epochs and self.steps:
            raise ValueError("give `epochs` or `steps`, not both")


@dataclass(frozen=True, eq=False)
class Setup:
    """One way to pre-train, which every mixture and seed goes through."""

    recipe_name: str = field(metadata={"name": "recipe"})
    init: str | None
    method: MethodChoice
    backbone: Backbone | str
    """Until it is completed, the name of given weights may stand for its backbone."""
    optimizer: OptimizerChoice
    given: RecipeFields = field(metadata=INLINE)
    axes: Mapping[str, Any] = field(repr=False)
    """Its place along every axis besides the method and the backbone."""
    where: Where = field(repr=False)

    @property
    def start(self) -> Backbone:
        """The backbone before `keep_blocks` cuts it."""
        assert isinstance(self.backbone, Backbone)
        return self.backbone

    @property
    def network(self) -> Backbone:
        return self.start.cut(self.given.keep_blocks) if self.given.keep_blocks else self.start

    @property
    def image_size(self) -> int:
        return self.given.image_size or self.network.image_size

    def completed(self, backbone: Backbone, default_size: int, document: Document) -> "Setup":
        """Returns a copy with every default filled in, checked against method and backbone."""
        given, method, preset = self.given, self.method.spec.settings, RECIPES[self.recipe_name]
        size = given.image_size or default_size
        defaults = preset.defaults(method, self.optimizer.spec, given.batch_size, size)
        defaults["train_blocks"] = preset.train_blocks if self.init else None
        if not given.steps and not given.epochs:
            defaults["steps"] = preset.steps or DEFAULT_EPOCHS * (USUAL_IMAGES // given.batch_size)
        places = self.method.rates, self.optimizer.rates, given
        values: dict[str, Any] = {
            name: next((v for p in places if (v := getattr(p, name, None)) is not None), default)
            for name, default in defaults.items()
        }
        given = replace(given, **values)
        samples = given.batch_size * (given.steps or 0) or USUAL_IMAGES * (given.epochs or 0)
        sized = backbone if self.init else backbone.sized_for(samples)
        done = replace(self, backbone=sized, given=given)
        for name, problem in done._problems():
            raise document.error((*self.where, name), problem)
        return done

    def recipe(self, seed: int) -> Recipe:
        """Returns the recipe for one seed.

        A setting that comes to the usual thing is None, so that it makes no new key.
        """
        values = {name: getattr(self.given, name) for name in hints(RecipeFields)}
        del values["keep_blocks"]  # It is in the backbone.
        usual = {"view_size": self.image_size, "views": self.method.spec.settings.num_views}
        values |= {name: None for name, value in usual.items() if values[name] == value}
        if self.given.train_blocks and self.given.train_blocks >= len(self.network.blocks()):
            values["train_blocks"] = None
        return Recipe(**values, seed=seed, optimizer=self.optimizer.spec)

    def _problems(self) -> Iterator[tuple[str, str]]:
        given, method, start = self.given, self.method.spec.settings, self.start
        side, named_by = given.view_size or self.image_size, "init" if self.init else "backbone"
        if problem := start.problem(start.image_size):
            yield named_by, problem
        if given.keep_blocks and not self.init:
            yield "keep_blocks", "cuts an `init`. Give a start with none a grid of its own"
        if given.keep_blocks and given.keep_blocks > start.num_blocks:
            remedy = "Lower it" if start.num_blocks else "Remove it"
            yield "keep_blocks", f"`{start.label}` has {start.num_blocks} blocks to keep. {remedy}"
        backbone = self.network
        small = method.small_crops(side)
        sizes = {"image_size": self.image_size, "view_size": side}
        for name, size in (sizes | ({"method": small.size} if small else {})).items():
            if problem := backbone.problem(size):
                yield name, problem + " for `small_size`" * (name == "method")
        if given.views and self.method.code:
            yield "views", "your own method says how many it takes in `num_views`. Remove this"
        if given.views not in (None, method.num_views) and not method.takes_more_views:
            takers = ", ".join(name for name, known in METHODS.items() if known.takes_more_views)
            problem = f"`{self.method.name}` takes exactly {method.num_views}"
            yield "views", f"{problem}. The methods that take more are: {takers}"
        if given.views == 1 and method.takes_more_views:
            yield "views", f"`{self.method.name}` compares views, so it needs at least 2"
        if given.train_blocks and not backbone.blocks():
            yield "train_blocks", f"the blocks of `{backbone.name}` are not known. Remove it"


def read_pretrain(document: Document, raw: Any) -> tuple[Setup, ...]:
    if not isinstance(raw, list):
        return tuple(_read_grid(document, raw, ("pretrain",)))
    if not raw:
        raise document.error(("pretrain",), "is an empty list. Give its fields, or remove it")
    grids = [_read_grid(document, item, ("pretrain", n)) for n, item in enumerate(raw)]
    setups = [setup for grid in grids for setup in grid]
    if len(setups) > MAX_GRID:
        raise document.error(
            ("pretrain",), f"has over {MAX_GRID:,} combinations. Shorten its lists"
        )
    # Grids are told apart by their recipe and init and, if need be, by all else that they give.
    for names in (CHOICES[:2], [name for item in raw for name in item or ()]):
        setups = _with_axes(setups, names)
        titles = [(s.method.label, str(s.backbone), s.axes) for s in setups]
        if len(set(map(repr, titles))) == len(titles):
            return tuple(setups)
    raise document.error(("pretrain",), "two of its grids look the same. Give a method a `label`")


def _with_axes(setups: Sequence[Setup], names: Sequence[str]) -> list[Setup]:
    """Makes axes of those of `names` in which the setups differ."""

    def value(setup: Setup, name: str) -> Any:
        own = {"recipe": setup.recipe_name, "init": setup.init or "none"}
        own["optimizer"] = setup.optimizer.label
        return own[name] if name in own else shown(setup.given, (name,))

    names = [name for name in names if name not in ("method", "backbone")]
    varied = [name for name in names if len({value(setup, name) for setup in setups}) > 1]
    return [
        replace(s, axes={**{name: value(s, name) for name in varied}, **s.axes}) for s in setups
    ]


def _read_grid(document: Document, raw: Any, where: Where) -> list[Setup]:
    given = fields_of(document, raw, (*CHOICES, *hints(RecipeFields)), where)
    if given.get("train_blocks") == "all":
        given["train_blocks"] = str(10**9)
    names = read_list(document, str, given.pop("recipe", "paper"), (*where, "recipe"))
    recipes = [read_choice(document, name, RECIPES, (*where, "recipe")) for name in names]
    refuse_repeats(document, recipes, (*where, "recipe"))
    listed = as_list(given.pop("init", "none"))
    listed = [read_source(document, item or "none", (*where, "init")) for item in listed]
    sources = read_list(document, str, listed, (*where, "init"))
    inits = [None if source.lower() == "none" else source for source in sources]
    setups: list[Setup] = []
    for recipe, init in product(recipes, inits):
        if RECIPES[recipe].train_blocks and not any(inits):
            problem = f"`{recipe}` continues from given weights. Add `init: timm/resnet18.a1_in1k`"
            raise document.error((*where, "recipe"), f"{problem}, or use `fast`")
        fields = document.as_text(RECIPES[recipe].fields, where)
        fields |= {name: _over(name, fields.get(name), value) for name, value in given.items()}
        backbones = _backbones(document, fields, "backbone" in given, init, inits, where)
        methods = read_methods(document, fields.pop("method"), (*where, "method"))
        optimizers = read_optimizers(document, fields.pop("optimizer"), (*where, "optimizer"))
        for name in hints(OptimizerRates):
            inside = [
                what
                for what, choices in (("a method", methods), ("an optimizer", optimizers))
                if any(getattr(choice.rates, name, None) is not None for choice in choices)
            ]
            if len(inside) + (name in given) > 1:
                problem = f"is also set inside {inside[0]}. Set it in one place"
                raise document.error((*where, name), problem)
        grid = read_grid(document, RecipeFields, fields, where)
        if len(setups) + len(methods) * len(backbones) * len(optimizers) * len(grid) > MAX_GRID:
            raise document.error(where, f"has over {MAX_GRID:,} combinations. Shorten its lists")
        setups += [
            Setup(recipe, init, method, backbone, optimizer, chosen.value, chosen.axes, where)
            for method, backbone, optimizer, chosen in product(methods, backbones, optimizers, grid)
        ]
    return _with_axes(setups, ["recipe", "init", *given.keys() & {"optimizer"}])


def _over(name: str, default: Any, given: Any) -> Any:
    """A field of the file laid over the recipe's. Mappings merge, unless their names differ."""
    if not isinstance(default, dict):
        return given
    if isinstance(given, list):
        return [_over(name, default, item) for item in given]
    chosen = given.get("name", default.get("name")) if isinstance(given, dict) else given
    if name in NAMED and not (isinstance(chosen, str) and match(chosen, [default["name"]])):
        return given
    return default | given if isinstance(given, dict) else default if name in NAMED else given


def _backbones(
    document: Document,
    fields: dict[str, Any],
    is_given: bool,
    init: str | None,
    inits: Sequence[str | None],
    where: Where,
) -> Sequence[Backbone | str]:
    """Returns the backbones of one grid.

    `init` implies the backbone, also for a `none` beside it that is given no other.
    """
    raw = fields.pop("backbone", None)
    implied = [named(s) if timm_model(s) else s for s in ([init] if init else inits) if s]
    if not init and (raw or not implied):
        return read_backbones(document, raw or "resnet18", (*where, "backbone"))
    if is_given and None not in inits and raw != init:
        remedy = "Remove it. For a checkpoint, write `init: {source: FILE, backbone: NAME}`"
        raise document.error((*where, "backbone"), f"follows from `init`. {remedy}")
    return implied
