"""Compiled CPU kernels for the thesis's architecture. The trainer knows only these functions."""

from typing import TYPE_CHECKING

from hybrid.costs import is_fusable
from hybrid.jobs import Compute
from hybrid.network.member import Member
from hybrid.settings import Settings

if TYPE_CHECKING:
    from hybrid.fused.run import FusedRun


def supports(settings: Settings, compute: Compute) -> bool:
    return compute.fused and compute.device == "cpu" and is_fusable(settings)


def start(member: Member) -> "FusedRun":
    from hybrid.fused.run import FusedRun  # importing numba takes a moment

    return FusedRun(member)
