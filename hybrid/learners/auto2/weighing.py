"""From auto2's members to one model: which of them stay, how much each weighs, and where to cut."""

from collections import defaultdict

import numpy as np

from hybrid.learners.auto2.members import Member
from hybrid.learners.calibration import (
    Validated,
    calibrated_blend,
    gain_of,
    held_out_of,
    mean_threshold,
)
from hybrid.learners.classic.matching import Matching, References, weighted_sum
from hybrid.learners.in_memory import Sampled
from hybrid.training.blend import Blend
from hybrid.training.job import Job
from hybrid.training.model import Model
from hybrid.types import Array

_LEAST_PRIOR = 0.1  # against the best member's; below it a member is dropped


def blend_of(members: list[Member], job: Job, sampled: int | None) -> Validated:
    """Blend the best members. The sampled ones saw at most `sampled` instances of a bag."""
    kept, prior = chosen(members, job)
    each = [member.validated for member in kept]
    weighed = calibrated_blend(each, job, prior)
    held_out = held_out_of(weighed, each, job)
    parts, shares = _parts(kept, weighed.shares, sampled)
    blend = Blend(
        parts=parts,
        shares=shares,
        bias=weighed.bias,
        threshold=mean_threshold(held_out, job),
        diagnostics={"members": ", ".join(member.name for member in kept)}
        | ({"sampled_instances": float(sampled)} if sampled else {}),
    )
    return Validated(blend, held_out)


def chosen(members: list[Member], job: Job) -> tuple[list[Member], Array]:
    """Return the members that stay, best first, and the proportions to draw their weights to.

    A member's gain is how far its held-out loss is below that of guessing. Weights are drawn to the
    gains' squares, so that like members weigh alike, and one at chance weighs nothing.
    """
    gains = {member: gain_of(member.validated.held_out, job) for member in members}
    best: dict[str, Member] = {}
    for member in sorted(members, key=gains.__getitem__, reverse=True):
        best.setdefault(member.name, member)  # under the scaling that suits it
    prior = np.array([gains[member] for member in best.values()]) ** 2
    count = int((prior >= _LEAST_PRIOR * prior[0]).sum())
    return list(best.values())[:count], prior[:count] / prior[0]


def _parts(members: list[Member], shares: Array, sampled: int | None) -> tuple[list[Model], Array]:
    """Machines with the same references become one part, which keeps and searches those once."""
    weighted: list[tuple[Model, Array, bool]] = []
    machines: dict[References, dict[Matching, Array]] = defaultdict(dict)
    for member, share in zip(members, shares.T, strict=True):
        if isinstance(model := member.validated.model, Matching):
            machines[model.references][model] = share
        else:
            weighted.append((model, share, member.is_sampled))
    for share_of in machines.values():
        summed = weighted_sum(list(share_of), list(share_of.values()))
        weighted.append((summed, np.ones(shares.shape[:-1]), True))
    parts = [
        Sampled(model=model, most=sampled) if sampled and is_sampled else model
        for model, _, is_sampled in weighted
    ]
    return parts, np.stack([share for _, share, _ in weighted], axis=-1)
