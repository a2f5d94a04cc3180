"""From auto2's members to one model: which of them stay, how much each weighs, and where to cut."""

from collections import defaultdict

import numpy as np

from hybrid.learners.auto2.members import Member
from hybrid.learners.calibration import calibrated_blend, calibrated_loss, telling
from hybrid.learners.classic.matching import Matching, References, weighted_sum
from hybrid.learners.in_memory import Sampled
from hybrid.tasks.metrics import log_softmax
from hybrid.training.blend import Blend
from hybrid.training.job import Job
from hybrid.training.model import Model
from hybrid.types import Array

_LEAST_PRIOR = 0.1  # against the best member's; below it a member is dropped


def blend_of(members: list[Member], job: Job, sampled: int | None) -> Blend:
    """Blend the best members. The sampled ones saw at most `sampled` instances of a bag."""
    kept, prior = chosen(members, job)
    blend = calibrated_blend([member.validated for member in kept], job, prior)
    scores = telling(np.stack([member.validated.held_out for member in kept], axis=-1), job)
    parts, shares = _parts(kept, blend.shares, sampled)
    return Blend(
        parts=parts,
        shares=shares,
        bias=blend.bias,
        threshold=_threshold(np.vecdot(scores, blend.shares) + blend.bias, job),
        diagnostics={"members": ", ".join(member.name for member in kept)}
        | ({"sampled_instances": float(sampled)} if sampled else {}),
    )


def chosen(members: list[Member], job: Job) -> tuple[list[Member], Array]:
    """Return the members that stay, best first, and the proportions to draw their weights to.

    A member's gain is how far its held-out loss is below that of guessing. Weights are drawn to the
    gains' squares, so that like members weigh alike, and one at chance weighs nothing.
    """
    gains = {}
    for member in members:
        scores = member.validated.held_out
        gains[member] = max(calibrated_loss(0 * scores, job) - calibrated_loss(scores, job), 1e-9)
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


def _threshold(held_out: Array, job: Job) -> float:
    """A bag is called positive if its probability is above the held-out bags' mean.

    For calibrated scores that cut has the best balanced accuracy, and it is far steadier than the
    best cut of a few bags. Weights are meant to move the decisions, so with them it is one half.
    """
    is_weighted = np.ptp(job.bag_weights()[job.labelled_rows]) > 0
    logits = held_out[np.isfinite(held_out).all(axis=1)]
    if not (job.task.targets_are_classes and job.outputs == 2) or is_weighted or not len(logits):
        return 0.0
    negative, positive = np.logaddexp.reduce(log_softmax(logits), axis=0)
    return float(positive - negative)
