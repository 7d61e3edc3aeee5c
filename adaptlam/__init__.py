"""Offline RL from a small target dataset and a large source dataset.

The names in `__all__` are the public interface; the modules behind them are not.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from adaptlam.api import assess, load_result, load_settings, predict, train, tune
    from adaptlam.data.io import load
    from adaptlam.data.transitions import Transitions
    from adaptlam.errors import InputError, RunError
    from adaptlam.jobs.policies import load_policy
    from adaptlam.report.notebook import Prediction, Result
    from adaptlam.runs.assessment import Assessment
    from adaptlam.service.client import Client
    from adaptlam.service.wire import Job
    from adaptlam.training.policies.export import export_policy
    from adaptlam.training.policies.policy import Policy

__version__ = "0.2.0"
__all__ = [
    "Assessment",
    "Client",
    "InputError",
    "Job",
    "Policy",
    "Prediction",
    "Result",
    "RunError",
    "Transitions",
    "assess",
    "export_policy",
    "load",
    "load_policy",
    "load_result",
    "load_settings",
    "predict",
    "train",
    "tune",
]

# Loaded on first use, so that importing the package does not import torch.
_HOMES = {
    "Assessment": "runs.assessment",
    "Client": "service.client",
    "InputError": "errors",
    "Job": "service.wire",
    "Policy": "training.policies.policy",
    "Prediction": "report.notebook",
    "Result": "report.notebook",
    "RunError": "errors",
    "Transitions": "data.transitions",
    "assess": "api",
    "export_policy": "training.policies.export",
    "load": "data.io",
    "load_policy": "jobs.policies",
    "load_result": "api",
    "load_settings": "api",
    "predict": "api",
    "train": "api",
    "tune": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'adaptlam' has no attribute '{name}'")
    return getattr(import_module(f"adaptlam.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
