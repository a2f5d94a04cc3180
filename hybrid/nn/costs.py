"""Rough estimates of a network's time and memory, for sizing packs and stacks."""

from hybrid.nn.fused.coverage import covers
from hybrid.training.learner import FLOPS, DataSize
from hybrid.training.settings import Settings

_TORCH_STEP = 3e-4  # seconds of overhead
_GUESSED_WIDTH = 64  # of a plug-in network


def _width_and_depth(settings: Settings) -> tuple[int, int]:
    if settings.plugin and settings.plugin.kind == "network":
        return _GUESSED_WIDTH, 1
    return settings["xi"], settings["depth"]


def seconds(settings: Settings, has_vae: bool, size: DataSize) -> float:
    width, depth = _width_and_depth(settings)
    per_instance = 4 * width * (size.features + 30 + (depth - 1) * width)
    if has_vae:
        hidden = settings["hidden"]
        per_instance += hidden * (8 * size.features + 16 * size.outputs * hidden)
    step = min(size.instances, settings["batch_instances"]) * per_instance / FLOPS + 1e-5
    if not covers(settings):
        step = 4 * step + _TORCH_STEP
    set_up = 3e-3 + 1e-8 * size.instances * size.features
    return settings["ensemble"] * (settings["steps"] * step + set_up)


def stacked_bytes(settings: Settings, has_vae: bool, size: DataSize) -> int:
    """The memory of one member in the torch engine: its data, and its activations in one batch."""
    width, depth = _width_and_depth(settings)
    values = 8 * width * depth
    if has_vae:
        values += size.outputs * (4 * size.features + 8 * (settings["hidden"] + settings["latent"]))
    in_batch = min(size.instances, settings["batch_instances"])
    return 4 * (size.instances * size.features + in_batch * values) + 1
