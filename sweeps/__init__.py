"""Studies on Ray Tune, from Python. Names load on first use, so `status` never waits for Ray."""

from importlib import import_module
from typing import Any

_HOMES = {
    "run": "sweeps.runner",
    "status": "sweeps.store.state",
    "watch": "sweeps.watching",
    "write_report": "sweeps.report",
    "read_results": "sweeps.report.loading",
    "compare": "sweeps.comparison",
    "load_study": "sweeps.plan.study",
    "export": "sweeps.store.state",
    "fetch": "hybrid.loading",
    "inspect": "sweeps.apply.inspection",
    "fit": "sweeps.apply.fitting",
    "evaluate": "sweeps.apply.evaluation",
    "explain": "sweeps.apply.explanation",
    "predict": "sweeps.apply.prediction",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sweeps' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
