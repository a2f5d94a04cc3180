"""The thesis's models, one at a time, written as the formulas read.

This is the tests' oracle and the benchmarks' baseline. It shares the scaled data, the first weights
and the random draws with the trainer, and none of its arithmetic.
"""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear, one_hot

from hybrid.learners.networks.base import NetworkLearner
from hybrid.nn.layers import Weights
from hybrid.nn.member import Member
from hybrid.training.job import Compute, Job


def member_for(job: Job, compute: Compute, replica: int = 0) -> Member:
    learner = job.settings.learner
    assert isinstance(learner, NetworkLearner)
    return Member(job, learner.objective(job.settings, job.task), replica, compute)


class PlainModel:
    def __init__(self, weights: Weights) -> None:
        # Transposed to [output, input], as torch.nn.Linear keeps them.
        self.weights = {n: torch.tensor(w.T.copy(), requires_grad=True) for n, w in weights.items()}

    def logits(self, x: Tensor, owners: Tensor, sizes: Tensor) -> Tensor:
        """x [instance, feature], the bag of each instance, and sizes [bag, 1] → [bag, class]."""
        w = self.weights
        h = _dense(w, "instance.0", x).tanh()
        shape = (len(sizes), h.shape[1])
        mean = h.new_zeros(shape).index_add(0, owners, h) / sizes.clamp(min=1)
        top = h.new_full(shape, -2).scatter_reduce(0, owners[:, None].expand_as(h), h, "amax")
        pooled = torch.cat([mean, top], dim=1)
        if not sizes.all():
            pooled = torch.where(sizes > 0, pooled, w["empty"])
        return _dense(w, "output", _dense(w, "bag", torch.cat([pooled, sizes.log1p()], 1)).tanh())

    def bound(self, x: Tensor, label: Tensor, noise: Tensor, beta: float) -> Tensor:
        """½‖x − x̂‖² + β·KL of each instance, for the class with the one-hot vector `label`."""
        w, label = self.weights, label.expand(len(x), -1)
        encoded = _dense(w, "vae.encoder", torch.cat([x, label], dim=1)).tanh()
        mean = _dense(w, "vae.mean", encoded).tanh()
        log_std = _dense(w, "vae.log_std", encoded).tanh()
        std = log_std.exp()
        hidden = _dense(w, "vae.decoder", torch.cat([mean + std * noise, label], dim=1)).tanh()
        error = 0.5 * (x - _dense(w, "vae.output", hidden)).square().sum(1)
        return error + beta * 0.5 * (mean**2 + std**2 - 1 - 2 * log_std).sum(1)


def _dense(weights: dict[str, Tensor], name: str, x: Tensor) -> Tensor:
    return linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])


class PlainRun:
    """Full-batch training of one member with the thesis's architecture."""

    def __init__(self, member: Member) -> None:
        self.member, self.settings = member, member.settings
        job, dtype = member.job, getattr(torch, member.compute.dtype)
        bags = member.scaler.transform(job.bags.take(job.rows))
        self.x = torch.tensor(bags.instances, dtype=dtype)
        self.owners = torch.tensor(bags.owners)
        self.sizes = torch.tensor(bags.sizes, dtype=dtype)[:, None]
        self.labels = torch.tensor(job.labels[job.rows])
        self.log_prior = torch.tensor(member.log_prior, dtype=dtype)
        self.model = PlainModel(member.first_weights())
        self.optimiser = torch.optim.Adam(
            self.model.weights.values(), self.settings["learning_rate"]
        )

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            self.optimiser.zero_grad()
            loss = self.loss(self.model.logits(self.x, self.owners, self.sizes))
            loss.backward()
            self.optimiser.step()

    def weights(self, member: int = 0) -> Weights:
        return {name: value.detach().numpy().T.copy() for name, value in self.model.weights.items()}

    def loss(self, logits: Tensor) -> Tensor:
        settings = self.settings
        over_classes = cross_entropy(logits, self.labels, ignore_index=-1)
        if settings.method == "discriminative":
            return over_classes
        if settings.method == "hdgm":
            over_bags = -logits.log_softmax(dim=0).gather(1, self.labels[:, None]).mean()
            return settings["alpha"] * over_classes + (1 - settings["alpha"]) * over_bags

        noise = self.member.draw(self.sizes.numpy())["noise"]
        classes = one_hot(torch.arange(logits.shape[1])).to(self.x.dtype)
        bounds = [self.model.bound(self.x, label, noise, settings["beta"]) for label in classes]
        j = torch.stack(bounds, dim=1) - self.log_prior  # [instance, class]
        labels = self.labels[self.owners]
        j_at_label = j.gather(1, labels.clamp(min=0)[:, None])[:, 0]
        if settings.method == "separate_vae":
            return j_at_label.sum() + over_classes
        log_q = logits.log_softmax(dim=1)[self.owners]
        q = log_q.exp()
        entropy = -(q * log_q).sum(1)
        if settings.values.get("weighting") == "script":
            return ((q * j.sum(0)).sum(1) - entropy).sum() + settings["nu"] * over_classes
        u = (q * j).sum(1) - entropy
        if settings.method == "hybrid_vae":
            return (j_at_label + u).sum() + settings["nu"] * over_classes
        return torch.where(labels >= 0, j_at_label, u).sum() + settings["nu"] * over_classes
