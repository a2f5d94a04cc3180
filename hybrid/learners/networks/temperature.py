"""Temperature scaling (Guo and others 2017), fitted on folds of the training bags."""

from hybrid.engines.model import Network
from hybrid.learners.calibration import fitted_temperature
from hybrid.learners.folds import ensemble, network_fits
from hybrid.training.job import Compute, Job
from hybrid.training.model import Model


def temper(model: Model, job: Job, compute: Compute) -> None:
    """The folds' networks only choose the temperature, so the model's weights stay as they are."""
    fits = network_fits(job, job.settings.with_values(calibration="none"), compute)
    temperature = fitted_temperature(ensemble([fit() for fit in fits]).held_out, job)
    for network in model.inner_models or [model]:
        assert isinstance(network, Network)
        network.scale /= temperature
    model.diagnostics["fitted_temperature"] = temperature
