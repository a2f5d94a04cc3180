"""Rough estimates of a network's time and memory, for dry runs and for sizing packs and stacks."""

from hybrid.engines.batching import pace
from hybrid.engines.kernels.coverage import covers
from hybrid.networks.options import ABMIL
from hybrid.training.settings import Settings
from hybrid.training.size import FLOPS, READ_VALUES, DataSize

_TORCH_STEP = 3e-4  # seconds of overhead
_STREAMED_STEP = 2e-3  # the same in either engine, where each step has a batch of its own
_GUESSED_WIDTH = 64  # of a plug-in network


def _width_and_depth(settings: Settings) -> tuple[int, int]:
    if settings.has_own_network:
        return _GUESSED_WIDTH, 1
    return settings["xi"], 2 if settings["network"] == ABMIL else settings["depth"]


def _batch_and_steps(settings: Settings, size: DataSize) -> tuple[int, int]:
    """The instances of one step, and the number of steps."""
    instances = min(size.instances, size.bags * settings["max_instances"] or size.instances)
    batches, steps = pace(
        settings, size.bags, instances, size.footprint.most_dense // size.features
    )
    return instances // batches, steps


def _is_streamed(settings: Settings, size: DataSize) -> bool:
    outgrows_leaf = size.footprint.reread or (
        size.footprint.is_limited and settings.needs_dense_bags
    )
    return bool(outgrows_leaf or settings["batch_bags"] or settings["max_instances"])


def _as_read(settings: Settings, size: DataSize) -> DataSize:
    if settings.needs_dense_bags:
        return size
    return size._replace(features=size.footprint.product_width)


def _vae_classes(size: DataSize) -> int:
    return size.outputs * (2 if size.task.task_of_a_label else 1)


def seconds(settings: Settings, has_vae: bool, size: DataSize) -> float:
    (width, depth), size = _width_and_depth(settings), _as_read(settings, size)
    per_instance = 4 * width * (size.features + 30 + (depth - 1) * width)
    if has_vae:
        hidden = settings["hidden"]
        per_instance += hidden * (8 * size.features + 16 * _vae_classes(size) * hidden)
    in_batch, steps = _batch_and_steps(settings, size)
    step = in_batch * per_instance / FLOPS + 1e-5
    set_up = 3e-3 + 1e-8 * size.instances * size.features
    if _is_streamed(settings, size):
        passes = 1 + 6 * _vae_classes(size) * has_vae  # over the batch's values
        step += _STREAMED_STEP + passes * in_batch * size.features / READ_VALUES
        set_up = size.instances * (per_instance / 2 / FLOPS + size.features / READ_VALUES)
    elif size.footprint.is_limited or not covers(settings, size.task.name):
        step = 4 * step + _TORCH_STEP
    return float(settings["ensemble"] * (steps * step + set_up))


def stacked_bytes(settings: Settings, has_vae: bool, size: DataSize) -> int:
    """The memory of one member in the torch engine: its data, and its activations in one batch."""
    (width, depth), size = _width_and_depth(settings), _as_read(settings, size)
    values = 8 * width * depth
    if has_vae:
        values += _vae_classes(size) * (
            4 * size.features + 8 * (settings["hidden"] + settings["latent"])
        )
    in_batch, _ = _batch_and_steps(settings, size)
    held = 3 * in_batch if _is_streamed(settings, size) else size.instances
    return int(4 * (held * size.features + in_batch * values) + 1)
