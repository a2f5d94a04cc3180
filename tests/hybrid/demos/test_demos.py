import json

import numpy as np
import pytest
import torch
from torch.distributions import MultivariateNormal

from hybrid import demos
from hybrid.demos import nce, polynomial
from sweeps.cli import main


def test_nce_recovers_a_known_mean_variance_and_normaliser():
    truth = MultivariateNormal(torch.tensor([1.0]), torch.tensor([[4.0]]))
    fitted, _ = nce.estimate(
        truth, MultivariateNormal(torch.zeros(1), 10 * torch.eye(1)), 5000, 2500
    )
    assert fitted.mean.item() == pytest.approx(1, abs=0.1)
    assert fitted.covariance.item() == pytest.approx(4, abs=0.25)
    assert fitted.c.item() == pytest.approx(-0.5 * np.log(8 * np.pi), abs=0.05)


def test_the_polynomial_loss_is_equation_3_22():
    x, y, f = torch.tensor([[1.0, 1.2, 2.0], [3.0, 3.5, 5.0], [3.1, 3.3, 4.8]], dtype=torch.float64)
    joint = [
        np.exp(-((target - f.numpy()) ** 2) / 0.08 - x.numpy() ** 2 / 8) for target in y.numpy()
    ]
    generative = -np.mean([np.log(row[k] / row.sum()) for k, row in enumerate(joint)])
    loss = polynomial.hybrid_loss(f, x, y, torch.tensor(0.25), torch.tensor(2.0))
    assert loss.item() == pytest.approx(0.25 * 0.09 + 0.75 * generative)


LEARNED = {
    "vae": (
        600,
        lambda n: np.allclose(n["generated"]["mean"], n["training_points"]["mean"], atol=0.7),
    ),
    "nce": (300, lambda n: abs(n["one_dimension"]["integral_of_estimate"] - 1) < 0.2),
    "polynomial": (1500, lambda n: n["rms_error_against_the_true_line"][0]["by_alpha"][-1] < 0.6),
    "moons": (100, lambda n: min(n["test_auc_by_seed"]["separate"]) > 85),
    "jem": (100, lambda n: n["test_auc"] > 85),
}


@pytest.mark.parametrize("name", demos.NAMES)
def test_a_short_demo_learns_and_writes_its_figures(name, tmp_path):
    steps, has_learned = LEARNED[name]
    assert main(["demo", name, "--out", str(tmp_path), "--steps", str(steps)]) == 0
    assert has_learned(json.loads((tmp_path / f"{name}.json").read_text()))
    assert {path.read_bytes()[1:4] for path in tmp_path.glob("*.p??")} == {b"PNG", b"PDF"}
