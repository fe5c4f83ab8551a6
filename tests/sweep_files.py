"""Small sweeps on `digits`, written as files."""

import yaml

from tradeoff.workflow.load import load_sweep

SMALL = {
    "name": "small",
    "mixtures": {"all": ["digits"]},
    "pretrain": {
        "method": {"name": "moco_v2", "queue_size": 64},
        "backbone": "resnet_tiny",
        "steps": 4,
        "batch_size": 16,
        "image_size": 8,
    },
    "probe": {"target": "digits", "label_fractions": [0.05], "label_draws": 2}
    | {"evaluations": ["linear", "knn"], "baselines": []},
}


def write_sweep(folder, **sections):
    """SMALL, with `pretrain` and `probe` updated and any other section replaced."""
    tree = SMALL | sections
    tree |= {name: SMALL[name] | sections.get(name, {}) for name in ("pretrain", "probe")}
    path = folder / "sweep.yaml"
    path.write_text(yaml.safe_dump(tree, sort_keys=False))
    return path


def small_sweep(folder, **sections):
    return load_sweep(write_sweep(folder, **sections))
