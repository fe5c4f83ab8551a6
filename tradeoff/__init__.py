"""Which unlabeled data should I pre-train on?

The names in `__all__` are the public interface. Every submodule is private.
"""

from pkgutil import resolve_name
from typing import Any

# Resolved on first use, so that importing the package loads neither torch nor Ray.
_PUBLIC = {
    "prepare": "tradeoff.api:prepare",
    "load_sweep": "tradeoff.workflow.load:load_sweep",
    "run": "tradeoff.api:run",
    "results": "tradeoff.api:results",
    "result_grid": "tradeoff.api:result_grid",
    "export": "tradeoff.api:export",
    "predict": "tradeoff.api:predict",
    "score": "tradeoff.api:score",
    "load_encoder": "tradeoff.api:load_encoder",
    "InputError": "tradeoff.errors:InputError",
    "UnfinishedError": "tradeoff.errors:UnfinishedError",
    "Method": "tradeoff.models.method:Method",
    "Output": "tradeoff.models.method:Output",
    "PretextRegressor": "tradeoff.theory.pretext.estimators:PretextRegressor",
    "GuidedPretextRegressor": "tradeoff.theory.pretext.estimators:GuidedPretextRegressor",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'tradeoff' has no attribute {name!r}")
    return resolve_name(_PUBLIC[name])


def __dir__() -> list[str]:
    return __all__
