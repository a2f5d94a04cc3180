"""Try a module of padded bags on a tiny batch: is it sound, and how may it be trained?"""

import pickle
import random
import warnings
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
import torch
from torch import Tensor, nn

from hybrid.errors import InputError
from hybrid.networks import architectures
from hybrid.networks.adapters import PaddedModule
from hybrid.networks.architectures import running
from hybrid.networks.batches import as_tensor
from hybrid.networks.classifiers import new_pooling
from hybrid.training.job import Job
from hybrid.training.plugin import is_of_torchmil

_SIZES = (7, 4, 2, 1)
# Those of torchmil's models whose loss is the task's.
_WITH_ONLY_A_CRITERION = (
    *("ABMIL", "TransformerABMIL", "SmABMIL", "SmTransformerABMIL", "PatchGCN"),
    *("DeepGraphSurv", "TransMIL", "CAMIL", "SETMIL"),
)
KEEPS_MORE_THAN_WEIGHTS = (
    "keeps random or learned values outside its state_dict, so a trained model would lose them. "
    "Hold them in a Parameter, a ModuleList or register_buffer."
)


@dataclass(frozen=True)
class Behaviour:
    """What a module does in training that limits how it may be batched."""

    mixes_bags: bool = False  # as batch normalisation does
    stackable: bool = True  # vmap gives each copy what it would get alone


_rehearsed: dict[tuple[object, ...], Behaviour] = {}


def rehearse(job: Job) -> Behaviour:
    """Find how the job's module behaves. Raise InputError if it would give wrong results."""
    behaviour = _of_the_network(job)
    # A term is one number for a batch, which would count the bags that only fill a stack up.
    return replace(behaviour, stackable=False) if job.settings.term else behaviour


def _of_the_network(job: Job) -> Behaviour:
    settings = job.settings
    if not architectures.has_padded_module(settings):
        # vmap can't part a batch's rows by their values, as the levels of a tree need.
        return Behaviour(stackable=not architectures.of(settings).reads_trees)
    is_pooling = settings.plugin is not None and settings.plugin.kind == "pooling"
    # Where its real inputs may never be negative, it may rely on that.
    if is_pooling:
        width, positive = settings["xi"], settings.values.get("activation") == "relu"
    else:
        width, positive = job.bags.features, settings["scaling"] == "none"
    # Settings that differ only outside the module share one rehearsal.
    keys = (
        settings.plugin.parameters
        if settings.plugin
        else ["network", *architectures.of(settings).setting_keys]
    )
    identity = (
        settings.plugin,
        width,
        job.task,
        positive,
        *settings.context.items(),
        *(settings[key] for key in keys),
    )
    if identity not in _rehearsed:
        with running(settings, seed=0):
            _rehearsed[identity] = _Rehearsal(job, is_pooling, width, positive).run()
    return _rehearsed[identity]


def _has_own_loss(module: nn.Module) -> bool:
    is_plain = is_of_torchmil(type(module)) and type(module).__name__ in _WITH_ONLY_A_CRITERION
    return callable(getattr(module, "compute_loss", None)) and not is_plain


def _close(a: Tensor, b: Tensor) -> bool:
    return torch.allclose(a, b, rtol=1e-3, atol=1e-4 * max(float(a.abs().max()), 1e-2))


def _generator_states() -> bytes:
    return pickle.dumps([random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()])


class _Rehearsal:
    def __init__(self, job: Job, is_pooling: bool, width: int, positive: bool) -> None:
        self.settings, self.task, self.is_pooling = job.settings, job.task, is_pooling
        self.subject, self.width = architectures.subject_of(job.settings), width
        self.mask = torch.arange(max(_SIZES)) < torch.tensor(_SIZES).unsqueeze(1)
        self.positive = positive
        self.x = self._values() * self.mask.unsqueeze(-1)
        targets = job.task.encoded(job.labels, job.labelled_rows)
        self.targets = as_tensor(
            targets[np.resize(job.labelled_rows, len(_SIZES))], "float32", "cpu"
        )
        self.module = self._new_module()

    def _new_module(self) -> PaddedModule:
        settings, outputs = self.settings, self.task.outputs
        if self.is_pooling:
            pooling = new_pooling(settings)
            assert isinstance(pooling, PaddedModule)
            return pooling
        module = architectures.of(settings).build(settings, self.width, outputs)
        return PaddedModule(module, self.subject, self.width, outputs, settings)

    def run(self) -> Behaviour:
        if self.task.default_loss != "cross_entropy":
            self._check_for_each_label()
        self._check_that_no_loss_is_dropped()
        self._train_briefly()  # a last layer that starts at zero would hide every fault
        self._check_that_weights_are_everything()
        self._check_for_logits()
        for training in (True, False):
            self.module.train(training)
            if self._repeats():
                self._check_mask()
        if self._mixes_bags():
            self._refuse(
                "lets one bag change another bag's result, even in eval mode. Reduce over the "
                "instance axis (1) only, and never over the bag axis (0)."
            )
        self._call(self.x[-1:, :1], self.mask[-1:, :1])  # as for an instance's own score
        with torch.no_grad():  # which checks their shape
            self.module.attention_weights(
                self.x.clone(), self.mask, **self.module.made_up(self.mask)
            )
        self.module.train()
        mixes_bags = self._mixes_bags()
        is_alone = mixes_bags or self.module.context or "mask" not in self.module.wanted
        return Behaviour(mixes_bags, stackable=not is_alone and self._can_be_stacked())

    def _values(self) -> Tensor:
        values = torch.randn(*self.mask.shape, self.width).tanh()
        return values.abs() if self.positive else values

    def _refuse(self, problem: str) -> NoReturn:
        raise InputError(f"{self.subject} {problem}")

    def _targets(self) -> Tensor | None:
        return self.targets.clone() if self.module.training else None

    def _unchecked_logits(self) -> Tensor:
        inputs = {"x": self.x.clone(), "mask": self.mask.clone(), "targets": self._targets()}
        return self.module.unchecked(**inputs, **self.module.made_up(self.mask))

    @torch.no_grad()
    def _call(self, x: Tensor, mask: Tensor) -> Tensor:
        """Call the module and leave it as it was, though a call may move a buffer."""
        buffers = [buffer.clone() for buffer in self.module.buffers()]
        with running(self.settings, seed=1):
            result = self.module(x.clone(), mask.clone(), self._targets())
        for buffer, before in zip(self.module.buffers(), buffers, strict=False):
            buffer.data = before
        return result.detach()  # TorchScript keeps gradients even here

    def _repeats(self) -> bool:
        """Tell whether two calls agree. They don't if it draws from a generator of its own."""
        return _close(self._call(self.x, self.mask), self._call(self.x, self.mask))

    def _train_briefly(self) -> None:
        # A pooling's input has a gradient, and a network's has none.
        source = self.x.clone().requires_grad_(self.is_pooling)
        parameters = [p for p in (source, *self.module.parameters()) if p.requires_grad]
        for _ in range(3):
            x, mask = source.clone(), self.mask.clone()
            result = self.module(x, mask, self._targets())
            if not mask.equal(self.mask) or not (self.is_pooling or x.equal(self.x)):
                self._refuse("changes its input in place. Work on a copy.")
            if not result.requires_grad:
                self._refuse("gives no gradient, so nothing could be trained. Don't detach it.")
            loss = (result * torch.randn(result.shape)).sum()
            slopes = torch.autograd.grad(loss, parameters, materialize_grads=True)
            # The padding's own gradient goes nowhere.
            used = [
                s[self.mask] if p is source else s for p, s in zip(parameters, slopes, strict=True)
            ]
            if not all(tensor.isfinite().all() for tensor in (result, *used)):
                self._refuse(
                    f"gives NaN or infinity, or such a gradient, on bags of {_SIZES} instances. "
                    "Check how it treats padding, and bags of one instance."
                )
            for parameter, slope in zip(parameters, slopes, strict=True):
                if parameter is not source:
                    parameter.data -= 0.01 * slope.sign()

    def _check_that_no_loss_is_dropped(self) -> None:
        """A model with a method `compute_loss`, as torchmil's have, is defined by that loss."""
        inputs = {"x": self.x.clone(), "mask": self.mask.clone(), "targets": self._targets()}
        owners = [part for part in self.module.modules() if _has_own_loss(part)]
        if owners and self.module.output(**inputs, **self.module.made_up(self.mask)).term is None:
            self._refuse(
                f"holds a {type(owners[0]).__name__}, whose compute_loss would be left out of "
                "training. Register a model of torchmil as it is, or return the loss in "
                "hybrid.Output(logits, term=loss). To train without it, give a term of zeros."
            )

    def _check_that_weights_are_everything(self) -> None:
        trained = self.module.eval()
        expected = self._call(self.x, self.mask)
        self.module = self._new_module().eval()
        self.module.load_state_dict(trained.state_dict())
        if not _close(expected, self._call(self.x, self.mask)):
            self._refuse(KEEPS_MORE_THAN_WEIGHTS)

    def _check_for_each_label(self) -> None:
        """One number would pass as the log-odds of two classes, and set two labels at odds."""
        self._call(self.x, self.mask)
        logits = self._unchecked_logits()
        bags = len(self.x) if "mask" in self.module.wanted else 1
        if self.module.outputs == 2 and logits.numel() == bags:
            self._refuse("gives one number for a bag, but there are 2 labels. Return [bag, 2].")

    def _check_for_logits(self) -> None:
        step = self._unchecked_logits().grad_fn
        while step and step.name().startswith(("Squeeze", "View", "Select", "Reshape")):
            step = step.next_functions[0][0]
        if not self.is_pooling and step and step.name().startswith(("Softmax", "Sigmoid")):
            self._refuse("ends in a softmax or a sigmoid. Leave that out: it must return logits.")

    def _check_mask(self) -> None:
        expected, padding = self._call(self.x, self.mask), ~self.mask.unsqueeze(-1)
        results = [
            self._call(self.x + padding * scale * self._values(), self.mask)
            for scale in (0.01, 1, 10)
        ]
        # A module that draws random numbers draws others for another shape.
        if not self._draws():
            longer = nn.functional.pad(self.x, (0, 0, 0, 5)), nn.functional.pad(self.mask, (0, 5))
            results.append(self._call(*longer))
        if not all(_close(expected, result) for result in results):
            self._refuse(
                "ignores the mask: its result changes with the padding. Use only the instances "
                "where mask is True, and divide by mask.sum(1), not by the padded length."
            )

    def _draws(self) -> bool:
        before = _generator_states()
        with torch.no_grad():
            self.module(self.x.clone(), self.mask.clone(), self._targets())
        return before != _generator_states()

    def _mixes_bags(self) -> bool:
        others = self.x.clone()
        others[1:] = (self._values() * self.mask.unsqueeze(-1))[1:]
        mine, beside_others = (self._call(x, self.mask)[0] for x in (self.x, others))
        return not _close(mine, beside_others) and self._repeats()

    def _can_be_stacked(self) -> bool:
        every_use = list(self.module.named_parameters(remove_duplicate=False))
        ties_weights = len(every_use) > len(list(self.module.parameters()))
        if list(self.module.buffers()) or ties_weights or self._draws() or not self._repeats():
            return False
        copies = [self.module, self._new_module()]
        parameters, _ = torch.func.stack_module_state(copies)

        def call(weights: dict[str, Tensor], *inputs: Tensor) -> Tensor:
            return torch.func.functional_call(copies[1], weights, inputs)

        try:
            # vmap warns of operations that it can only loop over, which gains nothing.
            with warnings.catch_warnings(action="error"):
                x, mask, targets = (torch.stack([t, t]) for t in (self.x, self.mask, self.targets))
                stacked = torch.func.vmap(call)(parameters, x.requires_grad_(), mask, targets)
                # Members with the same bags share them.
                inputs = self.x.clone().requires_grad_(self.is_pooling), self.mask, self.targets
                sharing = torch.func.vmap(call, (0, None, None, None))(parameters, *inputs)
                (stacked + sharing).sum().backward()
        except Exception:  # such as .item(), or a branch on a value: it then trains alone
            return False
        return _close(self._call(self.x, self.mask), stacked[0].detach())
