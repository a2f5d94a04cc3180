"""A user's pooling, network, term or estimator: its parameters, and how its code is called."""

import bdb
import inspect
import math
import random
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hybrid.errors import InputError
from hybrid.options import Value

Kind = Literal["pooling", "network", "term", "estimator"]
# What is passed by position, before the parameters that a study sets.
GIVEN: dict[Kind, tuple[str, ...]] = {
    "pooling": ("width",),
    "network": ("features", "outputs"),
    "term": ("output", "targets"),
    "estimator": (),
}
# The setting that names a plug-in of each kind.
NAMED_BY: dict[Kind, str] = {
    "estimator": "method",
    "pooling": "pooling",
    "network": "network",
    "term": "term",
}
_TYPES: dict[type, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
}
_OUR_FOLDER = str(Path(__file__).parents[1])
_NO_DEFAULT = inspect.Parameter.empty


@dataclass(frozen=True, eq=False)
class Plugin:
    """A registered factory, at one state of its code."""

    kind: Kind
    name: str
    factory: Callable[..., Any]
    checksum: str  # of its code
    modules: tuple[str, ...]  # that its code lies in, which workers may lack

    def __str__(self) -> str:
        return f"the {self.kind} {self.name!r}"

    @property
    def about(self) -> str:
        first = (self.factory.__doc__ or "").strip().partition("\n")[0]
        return first or f"A plug-in {self.kind}."

    @cached_property
    def _signature(self) -> dict[str, inspect.Parameter]:
        given = 1 if is_of_torchmil(self.factory) else len(GIVEN[self.kind])
        named = list(inspect.signature(self.factory).parameters.values())[given:]
        return {
            parameter.name: parameter
            for parameter in named
            if parameter.name != "random_state"  # which the trial sets
            and not (parameter.name == "covariates" and self.counts_covariates)
            and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            and (parameter.default is _NO_DEFAULT or isinstance(parameter.default, Value))
        }

    @cached_property
    def counts_covariates(self) -> bool:
        """Whether the factory wants to be told the number of the covariates' columns."""
        return self.kind == "network" and "covariates" in inspect.signature(self.factory).parameters

    @property
    def parameters(self) -> list[str]:
        return list(self._signature)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """Return each parameter's default, or None if it has no default."""
        return {
            key: None if parameter.default is _NO_DEFAULT else parameter.default
            for key, parameter in self._signature.items()
        }

    def type_of(self, key: str) -> type:
        """Return a parameter's type, by its annotation or else by its default."""
        return self._annotation(key) or type(self.defaults[key])

    def _annotation(self, key: str) -> type | None:
        written = self._signature[key].annotation
        return next((kind for kind in _TYPES if written in (kind, kind.__name__)), None)

    def arguments(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return each parameter's checked value from `values`, or else its default."""
        arguments = {}
        for key, parameter in self._signature.items():
            if key not in values and parameter.default is _NO_DEFAULT:
                raise InputError(f"{self} needs a value for {key}. Set it, or give it a default.")
            value = values.get(key, parameter.default)
            is_default = value == parameter.default
            arguments[key] = parameter.default if is_default else self._checked(key, value)
        return arguments

    def _checked(self, key: str, value: Any) -> Value:
        if type(value) is int and self.type_of(key) is float:
            value = float(value)
        wanted = self._annotation(key)
        fits = type(value) is wanted if wanted else isinstance(value, Value)
        if not fits or (isinstance(value, float) and not math.isfinite(value)):
            allowed = _TYPES[wanted] if wanted else "a number, text, true or false"
            raise InputError(f"{key} of {self} must be {allowed}, not {value!r}.")
        return value

    @contextmanager
    def running(self, seed: int) -> Iterator[None]:
        """Seed the global generators for a call of the plug-in's code, and report its errors."""
        with seeded(seed), users_code(str(self)):
            yield


def is_of_torchmil(factory: object) -> bool:
    """Not all of its models derive from its MILModel, so their modules tell."""
    bases = factory.__mro__ if isinstance(factory, type) else ()
    is_a_model = hasattr(factory, "compute_loss")
    return is_a_model and any(base.__module__.startswith("torchmil.models.") for base in bases)


@contextmanager
def users_code(subject: str) -> Iterator[None]:
    """Turn an exception into an InputError that carries the user's part of the traceback."""
    try:
        yield
    except (InputError, MemoryError, bdb.BdbQuit):
        raise
    except (Exception, SystemExit) as error:  # sys.exit() there must not end the study
        report = traceback.TracebackException.from_exception(error)
        ours = [n for n, frame in enumerate(report.stack) if frame.filename.startswith(_OUR_FOLDER)]
        report.stack[:] = report.stack[ours[-1] + 1 :] or report.stack
        problem = InputError(f"{subject} raised {type(error).__name__}: {error}")
        problem.details = "".join(report.format())
        raise problem from error


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators of Python, NumPy and torch, and put them back afterwards."""
    generators = []
    if torch := sys.modules.get("torch"):
        on_gpus = torch.cuda.default_generators  # empty until CUDA is in use
        generators = [torch.default_generator, *on_gpus]
    states = [generator.get_state() for generator in generators]
    of_python, of_numpy = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    for generator in generators:
        generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
