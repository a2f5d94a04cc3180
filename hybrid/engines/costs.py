"""Rough estimates of a network's time and memory, for dry runs and for sizing packs and stacks."""

from hybrid.engines.batching import pace
from hybrid.networks import architectures
from hybrid.training.settings import Settings
from hybrid.training.size import FLOPS, READ_VALUES, DataSize

_STREAMED_STEP = 2e-3  # seconds of overhead in any engine, where each step has a batch of its own


def seconds(
    settings: Settings, has_vae: bool, size: DataSize, slowdown: float = 1, step_overhead: float = 0
) -> float:
    """Estimate a trial's time in an engine whose steps on kept batches are that much slower."""
    width, depth = architectures.of(settings).rough_size(settings)
    size = _as_read(settings, size)
    per_instance = 4 * width * (size.features + 30 + (depth - 1) * width)
    passes = 1  # over a batch's values
    if has_vae:
        hidden = settings["hidden"]
        per_instance += hidden * (8 * size.features + 16 * _vae_classes(size) * hidden)
        passes += 6 * _vae_classes(size)
    in_batch, steps = _batch_and_steps(settings, size)
    step = in_batch * per_instance / FLOPS + 1e-5
    if _is_streamed(settings, size):
        step += _STREAMED_STEP + passes * in_batch * size.features / READ_VALUES
        set_up = size.instances * (per_instance / 2 / FLOPS + size.features / READ_VALUES)
    else:
        step = slowdown * step + step_overhead
        set_up = 3e-3 + 1e-8 * size.instances * size.features
    return float(settings["ensemble"] * (steps * step + set_up))


def member_bytes(settings: Settings, has_vae: bool, size: DataSize) -> int:
    """Estimate the memory of one member: its data, and all of its activations in one batch."""
    width, depth = architectures.of(settings).rough_size(settings)
    size = _as_read(settings, size)
    values = 8 * width * depth
    if has_vae:
        values += _vae_classes(size) * (
            4 * size.features + 8 * (settings["hidden"] + settings["latent"])
        )
    in_batch, _ = _batch_and_steps(settings, size)
    held = 3 * in_batch if _is_streamed(settings, size) else size.instances
    return int(4 * (held * size.features + in_batch * values) + 1)


def _batch_and_steps(settings: Settings, size: DataSize) -> tuple[int, int]:
    """Count the instances of one step, and the steps."""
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
    """Count the VAE's classes. An output that is one label's log-odds stands for two."""
    return 2 * size.outputs if size.task.task_of_a_label else size.outputs
