"""A released sweep file, with the steps of CHANGELOG.md that keep its results as they were."""

import yaml

import tradeoff


def as_released(path, *overrides):
    tree = yaml.safe_load(path.read_text())
    probe = tree.get("probe")
    earlier = ["probe.baselines=[]"] if probe else []
    earlier += ["probe.evaluations=[linear, knn]"] if probe and "evaluations" not in probe else []
    earlier += ["search.full_runs=0"] if "search" in tree else []
    pretrain = tree.get("pretrain") or {}
    has_length = isinstance(pretrain, list) or {"epochs", "steps", "recipe"} & pretrain.keys()
    earlier += ["pretrain.epochs=800"] if "mixtures" in tree and not has_length else []
    return tradeoff.load_sweep(path, [*earlier, *overrides])
