"""The built-in networks, one at a time, written as the formulas read.

This is the tests' oracle and the benchmarks' baseline. It shares the scaled data, the first weights
and the random draws with the trainer, and none of its arithmetic.
"""

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.functional import cross_entropy, linear, one_hot

from hybrid.engines.member import Member
from hybrid.learners.networks.base import NetworkLearner
from hybrid.networks.layers import Weights
from hybrid.samples.bags import Bags
from hybrid.training.job import Compute, Job
from hybrid.training.settings import Settings


def member_for(job: Job, compute: Compute, replica: int = 0) -> Member:
    learner = job.settings.learner
    assert isinstance(learner, NetworkLearner)
    return Member(job, learner.objective(job.settings, job.task), replica, compute)


class PlainModel:
    def __init__(self, weights: Weights, settings: Settings) -> None:
        # Transposed to [output, input], as torch.nn.Linear keeps them.
        self.weights = {n: torch.tensor(w.T.copy(), requires_grad=True) for n, w in weights.items()}
        self.settings = settings

    def logits(self, x: Tensor, owners: Tensor, sizes: Tensor, keep: Tensor | None) -> Tensor:
        """x [instance, feature], the bag of each instance, and sizes [bag, 1] → [bag, output]."""
        w, settings = self.weights, self.settings
        if settings["network"] == "abmil":
            pooled = self.pooled("attention", _dense(w, "instance", x).relu(), owners, sizes)
            return _dense(w, "output", pooled if keep is None else pooled * keep)
        activation = getattr(functional, settings["activation"])
        for layer in range(settings["depth"]):
            x = activation(_dense(w, f"instance.{layer}", x))
        pooled = self.pooled(settings["pooling"], x, owners, sizes)
        summary = torch.cat([pooled if keep is None else pooled * keep, sizes.log1p()], 1)
        return _dense(w, "output", activation(_dense(w, "bag", summary)))

    def pooled(self, pooling: str, h: Tensor, owners: Tensor, sizes: Tensor) -> Tensor:
        w = self.weights

        def total(values):
            return values.new_zeros(len(sizes), values.shape[1]).index_add(0, owners, values)

        def mean(values):
            return total(values) / sizes.clamp(min=1)

        def top(values):
            start = values.new_full((len(sizes), values.shape[1]), -1e30)
            return start.scatter_reduce(0, owners[:, None].expand_as(values), values, "amax")

        match pooling:
            case "mean":
                pooled = mean(h)
            case "max":
                pooled = top(h)
            case "mean_max":
                pooled = torch.cat([mean(h), top(h)], dim=1)
            case "logsumexp":
                r, shift = self.settings["pool_power"], top(h.detach())
                pooled = shift + (mean((r * (h - shift[owners])).exp()) + (sizes == 0)).log() / r
            case "pnorm":
                p = self.settings["pool_power"]
                pooled = (mean(h.abs().clamp(min=1e-12) ** p) + (sizes == 0)) ** (1 / p)
            case "attention":
                gate = _dense(w, "pooling.gate", h).sigmoid()
                scores = _dense(w, "pooling.score", _dense(w, "pooling.attention", h).tanh() * gate)
                terms = (scores - top(scores.detach())[owners]).exp()
                ends = torch.arange(1, terms.shape[1] + 1) * h.shape[1] // terms.shape[1]
                terms = terms[:, torch.bucketize(torch.arange(h.shape[1]), ends, right=True)]
                pooled = total(terms * h) / (total(terms) + (sizes == 0))
            case "prototypes":
                v = w["pooling.prototypes.weight"]
                squares = h.square().sum(1, keepdim=True) + v.square().sum(1) - 2 * linear(h, v)
                pooled = -top(-squares) / h.shape[1]
        return pooled if sizes.all() else torch.where(sizes > 0, pooled, w["empty"])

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
    return linear(x, weights[f"{name}.weight"], weights.get(f"{name}.bias"))


def _efron_s_risk_sets(times: Tensor, events: Tensor) -> Tensor:
    """[event, bag]: for the k-th of d tied events, each of those counts 1 − k/d."""
    rows = []
    for time in times[events == 1].unique():
        tied = events * (times == time)
        rows += [(times >= time) * 1 - k / tied.sum() * tied for k in range(int(tied.sum()))]
    return torch.stack(rows)


class PlainRun:
    """Full-batch training of one member."""

    def __init__(self, member: Member) -> None:
        self.member, self.settings = member, member.settings
        job, dtype = member.job, getattr(torch, member.compute.dtype)
        bags = job.bags.take(job.rows)
        bags = member.scaler.transform(
            Bags.of(bags.instances.astype(member.compute.dtype), bags.sizes)
        )
        self.x = torch.tensor(bags.instances, dtype=dtype)
        self.owners = torch.tensor(bags.owners)
        self.sizes = torch.tensor(bags.sizes, dtype=dtype)[:, None]
        self.labels = torch.tensor(job.labels[job.rows])
        self.targets = torch.tensor(member.batch(0).labels, dtype=dtype)  # as the task encodes them
        if member.objective.loss_name == "cox":
            self.risk_sets = _efron_s_risk_sets(*self.targets.T[:2])
        self.log_prior = torch.tensor(member.log_prior, dtype=dtype)
        self.model = PlainModel(member.first_weights(), self.settings)
        self.optimiser = torch.optim.Adam(
            self.model.weights.values(), self.settings["learning_rate"]
        )

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            self.optimiser.zero_grad()
            draws = self.member.draw(self.sizes.numpy())
            logits = self.model.logits(self.x, self.owners, self.sizes, draws.get("keep"))
            self.loss(logits, draws).backward()
            self.optimiser.step()

    def weights(self, member: int = 0) -> Weights:
        return {name: value.detach().numpy().T.copy() for name, value in self.model.weights.items()}

    def loss(self, logits: Tensor, draws: dict[str, Tensor]) -> Tensor:
        settings, task = self.settings, self.member.job.task.name
        if task == "regression":
            knee = 0.5 if settings["loss"] == "huber" else 1e30
            return functional.huber_loss(logits[:, 0], self.targets, delta=knee)
        if task == "survival":
            risks, (_, events, hazards) = logits[:, 0], self.targets.T
            if settings["loss"] == "poisson":
                return (hazards * risks.exp() - events * risks).mean()
            return ((self.risk_sets @ risks.exp()).log().sum() - events @ risks) / len(risks)
        if task == "multilabel":
            assert settings.method == "discriminative"
            known = ~self.labels.isnan()
            return functional.binary_cross_entropy_with_logits(logits[known], self.targets[known])

        over_classes = cross_entropy(logits, self.labels, ignore_index=-1)
        if settings.method == "discriminative":
            return over_classes
        if settings.method == "hdgm":
            if "rivals" in draws:
                at_label, rivals = logits.gather(1, self.labels[:, None])[:, 0], draws["rivals"]
                total = logits[rivals].logsumexp(0)[self.labels]
                over_bags = (
                    torch.where(rivals, total, total.logaddexp(at_label)) - at_label
                ).mean()
            else:
                over_bags = -logits.log_softmax(dim=0).gather(1, self.labels[:, None]).mean()
            return settings["alpha"] * over_classes + (1 - settings["alpha"]) * over_bags

        noise = draws["noise"]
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
