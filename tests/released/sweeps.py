"""A released sweep file, without the probes and baselines that later became the default."""

import yaml

import tradeoff


def as_released(path, *overrides):
    probe = yaml.safe_load(path.read_text()).get("probe")
    earlier = ["probe.baselines=[]"] if probe else []
    earlier += ["probe.evaluations=[linear, knn]"] if probe and "evaluations" not in probe else []
    return tradeoff.load_sweep(path, [*earlier, *overrides])
