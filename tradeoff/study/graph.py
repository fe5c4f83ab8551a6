"""Expanding a contrastive sweep: its encoders, and then the steps that score each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, product

from tradeoff.config.document import Where
from tradeoff.config.spelling import suggest
from tradeoff.data.order import Source
from tradeoff.engine.graph import Graph, Input, Step
from tradeoff.engine.sweep import NOTHING_ENDED, Ended, Pins
from tradeoff.seeding import mix
from tradeoff.study.advice import advise
from tradeoff.study.encoders import EncoderPlan
from tradeoff.study.finetune import plan as finetune_plan
from tradeoff.study.kinds import from_each
from tradeoff.study.leaks import leak_warnings, leave_out_leaks
from tradeoff.study.nearest.plan import picking
from tradeoff.study.plan import Study
from tradeoff.study.pretrain import plan as encoders
from tradeoff.study.probe import plan as probe_plan
from tradeoff.study.search.plan import SearchPlan, probes_of
from tradeoff.study.sections.finetune import scratch_budgets
from tradeoff.study.sections.joined import Split
from tradeoff.study.sections.mixtures import name_of
from tradeoff.study.sections.setups import Setup
from tradeoff.study.sections.sweep import INITIAL, UNTRAINED, Sections
from tradeoff.study.sources import DatasetInfo, DrawnSource
from tradeoff.study.tasks import Planned, TaskPlan

Follower = Callable[[EncoderPlan, Study], Planned]
AFTER_ENCODER: list[Follower] = list(from_each("plan", "after_encoder"))


@dataclass(frozen=True, kw_only=True)
class ContrastiveSweep(Sections):
    step_kinds = tuple(chain(*from_each("plan", "SPECS")))

    def expand(self, pins: Pins, ended: Ended = NOTHING_ENDED) -> Study:
        return ExpandedStudy(self.completed(pins), pins, ended)


class ExpandedStudy(Study):
    """Expands a sweep to its steps. Raises InputError for whatever the data cannot meet."""

    search: SearchPlan | None

    def __init__(self, sweep: Sections, pins: Pins, ended: Ended = NOTHING_ENDED) -> None:
        super().__init__()
        self.sweep, self.pins = sweep, pins
        self.tasks = [TaskPlan(name, sweep, pins) for name in sweep.tasks]
        self.datasets = {
            source.dataset: DatasetInfo.of(
                source.dataset, pins, sweep.document, sweep.where(name, n)
            )
            for name, sources in sweep.mixtures.items()
            for n, source in enumerate(sources)
        }
        self.starts = {setup: self._starts(setup) for setup in sweep.pretrain}
        self.search = self._search(ended)
        self.found = self.search.found if self.search else {}
        if sweep.search:
            found = {name: sweep.search.mixture(percents) for name, percents in self.found.items()}
            self.sweep = sweep = replace(sweep, mixtures={**sweep.mixtures, **found})
        self.pretrained = [plan for name in sweep.mixtures for plan in self._pretrained(name)]
        self.outside = [self._outside(name) for name in sweep.encoders]
        taken = {*sweep.mixtures, *sweep.encoders}
        self.baselines = [
            encoders.baseline(name, name + "-baseline" * (name in taken), self.tasks[0].dataset)
            for name in sweep.probe.baselines
        ]
        self.leaks = leave_out_leaks(self.tasks, self.pretrained, self.found.keys(), pins)
        labels = [self.tasks[0].num_labels(b) for b in scratch_budgets(sweep.finetune, sweep.probe)]
        self.scratch = [encoders.scratch(self.tasks[0].dataset, max(labels))] if labels else []
        starts = {plan.step.id: plan for plans in self.starts.values() for plan in plans}
        for plan in [*self.pretrained, *starts.values(), *self.outside, *self.baselines]:
            self._add_with_scores(plan, self)
        self.joined = {
            setup: self._joined(setup, self.pretrained) for setup in sweep.pretrain or [None]
        }
        joined = [
            plan for each in self.joined.values() for plans in each.values() for plan in plans
        ]
        for plan in {(plan.step.id, plan.columns["mixture"]): plan for plan in joined}.values():
            self._add_with_scores(plan, self, [probe_plan.after_encoder])
        for plan in self.scratch:
            self._add_with_scores(plan, self, [finetune_plan.after_encoder])
        if self.search:
            self._add_search(self.search, ended)

    def warnings(self) -> list[str]:
        found = advise(self.sweep, self.pretrained, self.parts, self.tasks, self.datasets)
        return [
            *leak_warnings(self.tasks),
            *found,
            *(self.search.warnings() if self.search else ()),
        ]

    def _search(self, ended: Ended) -> SearchPlan | None:
        if (search := self.sweep.search) is None:
            return None
        sources = [
            self._draw(source, search.seed, ("search", "sources", index))
            for index, source in enumerate(search.sources)
        ]
        init = self._init(self.sweep.pretrain[0])
        return SearchPlan(self.sweep, sources, self.tasks, init, ended)

    def _add_search(self, search: SearchPlan, ended: Ended) -> None:
        for step in probes_of([*search.short, *search.full]):
            self.add(step)
        self.spared = {step.key for step in search.gone_past()} - ended.markers.keys()
        if search.awaits:
            self.awaits, later = [self.add(step) for step in search.awaits], Graph()
            full = [later.add(step) for step in search.forecast()]
            waits = dict.fromkeys(later.steps, self.awaits)
            stand_ins, plans = search.stand_ins().items(), list(self.pretrained)
            for (name, sources), setup, seed in product(
                stand_ins, self.sweep.pretrain, self.sweep.seeds
            ):
                drawn = tuple(self._draw(source, seed, ("search", "sources")) for source in sources)
                plan = encoders.pretrained(name, drawn, setup, seed, self._init(setup))
                self._add_with_scores(plan, later)
                plans.append(plan)
            for setup in self.sweep.pretrain:
                for plan in chain(*self._joined(setup, plans).values()):
                    self._add_with_scores(plan, later, [probe_plan.after_encoder])
            new = (step for step in later.steps if step.id not in self._steps)
            self.forecast = {step: waits.get(step, full or self.awaits) for step in new}

    def _add_with_scores(
        self, plan: EncoderPlan, graph: Graph, followers: Sequence[Follower] = AFTER_ENCODER
    ) -> None:
        columns = {"init": "none", **plan.columns, "progress": 1.0}
        columns["encoder"] = graph.add(plan.step).key
        if any(source.classes for sources in self.sweep.mixtures.values() for source in sources):
            columns["mixture_classes"] = plan.classes
        for after_encoder in followers:
            for step, own in after_encoder(plan, self):
                graph.add(step, None if own is None else {**columns, **own})
        for progress in self.sweep.probe.earlier if plan.setup else ():
            early = encoders.snapshot(plan, progress)
            front = {**columns, **early.columns, "encoder": early.step.key}
            for step, own in probe_plan.probes(early, self.tasks[:1], self.sweep):
                graph.add(step, {**front, **(own or {})})

    def _joined(
        self, setup: Setup | None, pretrained: Sequence[EncoderPlan]
    ) -> dict[str, list[EncoderPlan]]:
        """Plans each joined encoder under one setup.

        Members that have seeds pair up by seed. One that a search has still to find waits.
        """
        named: dict[str, list[EncoderPlan]] = {
            name: [plan]
            for name, plan in zip(self.sweep.probe.baselines, self.baselines, strict=True)
        }
        named |= {plan.columns["mixture"]: [plan] for plan in self.outside}
        if setup:
            named |= dict.fromkeys((INITIAL, UNTRAINED), self.starts[setup])
            own = [plan for plan in pretrained if plan.setup is setup]
            for name in dict.fromkeys(plan.columns["mixture"] for plan in own):
                named[name] = [plan for plan in own if plan.columns["mixture"] == name]
        found = {}
        for name, members in self.sweep.joined.items():
            if isinstance(members, Split):
                assert setup is not None
                each_seed = (self._parts(name, members, plan) for plan in named[members.mixture])
                found[name] = [encoders.joined(name, plans) for plans in each_seed]
            elif named.keys() >= set(members):
                seeds = range(max(len(named[member]) for member in members))
                each = ([named[m][n % len(named[m])] for m in members] for n in seeds)
                found[name] = [encoders.joined(name, plans) for plans in each]
        return found

    def _parts(self, name: str, split: Split, whole: EncoderPlan) -> list[EncoderPlan]:
        """Plans a network on each part of a mixture. Together they make as many updates as it."""
        assert whole.setup is not None
        steps, plans = max(1, whole.updates // len(split.parts)), []
        setup = replace(whole.setup, given=replace(whole.setup.given, steps=steps, epochs=None))
        for number, part in enumerate(split.parts):
            sources = tuple(drawn for drawn in whole.sources if drawn.source.dataset in part)
            seed = whole.columns["seed"]
            if repeats := sum(set(earlier) == set(part) for earlier in split.parts[:number]):
                seed = mix(seed, "repeated part", repeats)
            plan = self._checked(f"{name}, part {number + 1}", sources, setup, seed, False)
            plans.append(replace(plan, columns={**plan.columns, "seed": whole.columns["seed"]}))
        return plans

    def _weights(self, source: str) -> Input:
        return self.pins.weights.get(source) or Input.absent(source)

    def _starts(self, setup: Setup) -> list[EncoderPlan]:
        if setup.init:
            return [encoders.initial(setup, self._weights(setup.init))]
        return [
            encoders.untrained(setup, seed, self.datasets.values()) for seed in self.sweep.seeds
        ]

    def _outside(self, name: str) -> EncoderPlan:
        given = self.sweep.encoders[name]
        weights = self._weights(given.source)
        plan = encoders.outside(name, weights, given.image_size)
        # Once the weights are in the store, its results can be read without timm.
        needed = not weights.in_store or not plan.backbone.problem(plan.backbone.image_size)
        if needed and (problem := plan.backbone.problem(plan.image_size)):
            raise self.sweep.document.error(("encoders", name), problem)
        return plan

    def _init(self, setup: Setup) -> Step | None:
        """The weights that it continues. A part of a `split` has a shortened copy of its setup."""
        alike = (s for s in self.starts if (s.init, s.image_size) == (setup.init, setup.image_size))
        return self.starts[next(alike)][0].step if setup.init else None

    def _draw(self, source: Source, seed: int, where: Where) -> DrawnSource:
        document = self.sweep.document
        dataset = DatasetInfo.of(source.dataset, self.pins, document, where)
        drawn = DrawnSource.draw(source, dataset, seed, document, where)
        if not source.nearest:
            return drawn
        target = DatasetInfo.of(source.nearest, self.pins, document, (*where, "nearest"))
        judge = self._judge(source, drawn.seed, where)
        return replace(drawn, picking=picking(drawn, target, judge, self.tasks))

    def _judge(self, source: Source, seed: int, where: Where) -> EncoderPlan:
        """The encoder that `by` names. It comes from the first setup, so all get the same picks."""
        sweep, setup = self.sweep, self.sweep.pretrain[0]
        by = source.by if source.by is not None else INITIAL if setup.init else None
        plain = {n: m for n, m in sweep.mixtures.items() if not any(s.nearest for s in m)}
        if by is None and not (by := name_of([Source(source.nearest or "")], plain)):
            alone = self._draw(Source(source.nearest or ""), seed, where)
            return self._checked(f"{source.nearest} alone", (alone,), setup, seed, probed=False)
        if by in plain:
            return self._checked(by, self._drawn(by, seed), setup, seed, seed in sweep.seeds)
        if by in sweep.encoders:
            return self._outside(by)
        if "/" in by:
            return encoders.outside(by, self._weights(by), None)
        if by == UNTRAINED:
            return encoders.untrained(setup, seed, self.datasets.values())
        if by == INITIAL and setup.init:
            return self.starts[setup][0]
        names = [*plain, *sweep.encoders, UNTRAINED, *([INITIAL] if setup.init else [])]
        problem = (
            "has `nearest` itself, so it cannot judge" if by in sweep.mixtures else "is unknown"
        )
        remedy = f"{suggest(by, names)}; or `timm/NAME`, or an exported folder as `./FOLDER`"
        raise sweep.document.error((*where, "by"), f"`{by}` {problem}. {remedy}")

    def _drawn(self, mixture: str, seed: int) -> tuple[DrawnSource, ...]:
        sources = enumerate(self.sweep.mixtures[mixture])
        return tuple(self._draw(s, seed, self.sweep.where(mixture, n)) for n, s in sources)

    def _pretrained(self, mixture: str) -> list[EncoderPlan]:
        drawn = {seed: self._drawn(mixture, seed) for seed in self.sweep.seeds}
        pairs = product(self.sweep.pretrain, self.sweep.seeds)
        return [self._checked(mixture, drawn[seed], setup, seed) for setup, seed in pairs]

    def _checked(
        self,
        mixture: str,
        sources: tuple[DrawnSource, ...],
        setup: Setup,
        seed: int,
        probed: bool = True,
    ) -> EncoderPlan:
        at = self.sweep.probe.earlier if probed else ()
        plan = encoders.pretrained(mixture, sources, setup, seed, self._init(setup), at)
        if setup.given.batch_size > plan.images:
            raise self.sweep.document.error(
                ("pretrain", "batch_size"),
                f"{setup.given.batch_size:,} is larger than the mixture `{mixture}`, which has "
                f"{plan.images:,} images. Lower it, or add images",
            )
        if 0 in plan.quotas and not (self.sweep.search and mixture in self.sweep.search.names):
            problem = "a `weight` is so small that its source is never sampled. Raise it"
            raise self.sweep.document.error(("mixtures", mixture), problem)
        return plan
