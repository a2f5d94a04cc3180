"""The built-in architectures. A file here defines `ARCHITECTURE`, and gives it the file's name.

That makes it a `network` under every objective, and a method of the same name. A file imports torch
only inside its `build`, because planning a study reads every file and needs no module.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from hybrid.networks.options import BUILT_IN_NETWORKS, DEFAULT_NETWORK
from hybrid.options import Options
from hybrid.training.plugin import seeded
from hybrid.training.settings import Settings

if TYPE_CHECKING:
    from torch import nn

    from hybrid.networks.classifiers import Classifier


@dataclass(frozen=True, eq=False)
class Architecture:
    title: str  # in reports and messages
    about: str  # one sentence, for reports and the manual
    # From the settings and the numbers of features and of outputs to a module. Like a plug-in's, it
    # takes padded bags by name, as `adapters.PaddedModule` describes.
    build: Callable[[Settings, int, int], "nn.Module"]
    option_groups: tuple[type[Options], ...] = ()  # the settings that `build` reads
    preset: Mapping[str, Any] = field(default_factory=dict)  # its own defaults, for any setting
    # The width and the number of dense layers that would cost about as much for each instance.
    rough_size: Callable[[Settings], tuple[int, int]] = lambda settings: (64, 1)
    # If true, `build` gives a `classifiers.Classifier` of unpadded bags, as a `PoolingNetwork` is.
    is_ragged: bool = False
    # If true, it takes a tree as its `views.outline`, whose layout is among its settings.
    reads_trees: bool = False
    revision: int = 0  # raise it when the same settings would train another model

    @property
    def setting_keys(self) -> list[str]:
        return [key for group in self.option_groups for key in group.model_fields]


def _build_plugin(settings: Settings, features: int, outputs: int) -> "nn.Module":
    from hybrid.networks.adapters import plugin_module

    return plugin_module(settings, features, outputs)


PLUGIN = Architecture("a plug-in network", "A user's own network.", _build_plugin)


@cache
def built_in() -> dict[str, Architecture]:
    return {name: import_module(f"{__name__}.{name}").ARCHITECTURE for name in BUILT_IN_NETWORKS}


def names() -> list[str]:
    return list(built_in())


def named(network: str | None) -> Architecture:
    """Return the architecture of this name. Learners make sure that any other is a plug-in's."""
    return built_in().get(str(network or DEFAULT_NETWORK), PLUGIN)


def of(settings: Settings) -> Architecture:
    """A plug-in may have the name of a built-in one, as that may be newer than the plug-in."""
    is_plugin = settings.plugin is not None and settings.plugin.kind == "network"
    return PLUGIN if is_plugin else named(settings["network"])


def has_padded_module(settings: Settings) -> bool:
    """Tell whether the network holds ordinary torch code, which must be seeded and rehearsed."""
    return settings.plugin is not None or not of(settings).is_ragged


def running(settings: Settings, seed: int) -> AbstractContextManager[None]:
    """Return the context for anything that may call the network's code."""
    if settings.plugin:
        return settings.plugin.running(seed)
    return seeded(seed) if has_padded_module(settings) or settings.term else nullcontext()


def subject_of(settings: Settings) -> str:
    """Name the code that a fault of this network would lie in, for a message."""
    return str(settings.plugin or f"the network {settings['network']!r}")


def new_classifier(settings: Settings, features: int, outputs: int) -> "Classifier":
    """Build the network, within `running`. Its `Dense` layers are zeros until they are drawn."""
    from hybrid.networks.adapters import PaddedModule
    from hybrid.networks.classifiers import Classifier, PaddedNetwork

    architecture = of(settings)
    module = architecture.build(settings, features, outputs)
    if not architecture.is_ragged:
        return PaddedNetwork(
            PaddedModule(module, subject_of(settings), features, outputs, settings)
        )
    assert isinstance(module, Classifier)
    return module
