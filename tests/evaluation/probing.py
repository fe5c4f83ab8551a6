"""Fits a probe to features in memory. It needs no Ray, FFCV or pydantic."""

from pkgutil import resolve_name

import torch

from tradeoff.evaluation.classes import Classes
from tradeoff.evaluation.fit import fit
from tradeoff.evaluation.frozen import Frozen
from tradeoff.evaluation.ways import WAYS


def probe(evaluation, train, test, split, budget, device="cpu", **more):
    features = {"train": train} | ({"test": test} if test else {})
    truth = Classes.of(split.strata, split.groups)
    frozen = Frozen(features, truth, split.rows, torch.device(device), **more)
    return fit(resolve_name(WAYS[evaluation].candidate)(frozen), split, budget, 0)
