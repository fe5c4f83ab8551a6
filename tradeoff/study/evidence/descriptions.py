"""Each candidate in plain words, so that a reader need not know the sweep's file."""

from tradeoff.report.content import Table, joined, listed
from tradeoff.study.encoders import EncoderPlan
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.evidence.panels import Panel
from tradeoff.study.sections.joined import Split
from tradeoff.study.sections.sweep import SCRATCH

BASELINES = {
    "pixels": "The image's own pixels, with no network and no training.",
    "whitened_patches": "The image's likeness to random patches of the data, with no training.",
}
WAYS = {
    "tuned": "`tuned` fits a linear model to the labels, and chooses which layers it reads.",
    "self_trained": "Self-training fits that again to its own answers for unlabeled images.",
    "linear": "`linear` is a linear model on the last layer.",
    "linear_paper": "`linear_paper` is the paper's linear probe.",
    "knn": "`knn` asks the nearest labelled images.",
}


def candidates_table(evidence: Evidence) -> Table:
    def rows(panel: Panel) -> list[list[str]]:
        return [[e.name, describe(e.encoders[0], evidence)] for e in panel.trainable]

    notes = [WAYS[name] for name in evidence.probe.evaluations]
    notes += ["Fine-tuning trains the network itself on the labels."] * bool(
        evidence.sweep.finetune
    )
    return evidence.table(
        "candidates", "What was compared", ["name", "what it is"], rows, " ".join(notes)
    )


def describe(plan: EncoderPlan, evidence: Evidence) -> str:
    if isinstance(split := evidence.sweep.joined.get(plan.columns["mixture"]), Split):
        parts = "; ".join(f"one on {listed(part)}" for part in split.parts)
        return f"Networks that share the updates of `{split.mixture}`, read side by side: {parts}."
    if plan.members:
        return f"{listed(member.columns['mixture'] for member in plan.members)}, read side by side."
    if plan.setup:
        data = joined(f"{each.distinct:,} images of `{each.dataset.name}`" for each in plan.sources)
        how = f"without labels on {data}, for {plan.updates:,} updates of {plan.setup.method.label}"
        if plan.setup.init:
            return f"The weights {plan.setup.init}, trained further {how}."
        return f"A new {plan.backbone.label}, pre-trained {how}."
    if plan.weights:
        twins = [p for p in evidence.study.outside if p.weights == plan.weights and p is not plan]
        text = f"The weights {plan.weights.id} as they were given, at {plan.image_size} pixels."
        same = (
            f" They are the same weights as {listed(p.columns['mixture'] for p in twins)}."
            if twins
            else ""
        )
        return text + same + " Pre-training starts from them." * ("init" in plan.columns)
    if plan.step.kind == "baseline":
        return BASELINES[plan.backbone.name]
    if plan.columns["mixture"] == SCRATCH:
        return "A small new network, trained on the labels alone."
    return f"A {plan.backbone.label} with random weights, which pre-training starts from."
