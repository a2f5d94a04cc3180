"""Rough estimates of a trial's time and memory, for sizing packs. They change no result's id."""

from hybrid.settings import Settings

_FLOPS = 4e10
_TORCH_STEP = 3e-4  # seconds of overhead


def is_fusable(settings: Settings) -> bool:
    """Whether the compiled kernels cover these settings."""
    return (
        settings.pooling == "mean_max"
        and settings.activation in ("tanh", "relu")
        and settings.depth == 1
        and not settings.contrast_bags
    )


def seconds(settings: Settings, instances: int, features: int, classes: int) -> float:
    """About how long one trial takes on one core."""
    if settings.candidates:
        rounds = settings.inner_folds * settings.inner_repeats / settings.halving
        return rounds * sum(seconds(c, instances, features, classes) for c in settings.candidates)
    if "steps" not in settings.traits.keys:
        distances = 4 * instances * min(instances, 10_000) * (features + 100) / _FLOPS
        return (3.0 if settings.method == "auto" else 0.3) + distances
    per_instance = 4 * settings.xi * (features + 30 + (settings.depth - 1) * settings.xi)
    if settings.traits.has_vae:
        per_instance += settings.hidden * (8 * features + 16 * classes * settings.hidden)
    step = min(instances, settings.batch_instances) * per_instance / _FLOPS + 1e-5
    if not is_fusable(settings):
        step = 4 * step + _TORCH_STEP
    return settings.ensemble * (settings.steps * step + 3e-3 + 1e-8 * instances * features)


def stacked_bytes(settings: Settings, instances: int, features: int, classes: int) -> int:
    """The memory of one member on the torch path: its data, and its activations in one batch."""
    values = 8 * settings.xi * settings.depth
    if settings.traits.has_vae:
        values += classes * (4 * features + 8 * (settings.hidden + settings.latent))
    return 4 * (instances * features + min(instances, settings.batch_instances) * values) + 1


def peak_bytes(settings: Settings, instances: int, features: int, classes: int) -> int:
    """About how much memory a worker needs for one trial, beside the interpreter's own."""
    largest = max(
        stacked_bytes(one, instances, features, classes) for one in (settings, *settings.candidates)
    )
    return largest + 12 * instances * features
