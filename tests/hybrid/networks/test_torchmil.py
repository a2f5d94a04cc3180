"""torchmil's models train by their names, with their own losses."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torchmil import models

from hybrid import BagClassifier, InputError
from tests.catalogue import witness_bags

BAGS, LABELS = (part[:12] for part in witness_bags())
PLACED = [{"bags": bag, "coords": np.c_[divmod(np.arange(len(bag)), 3)]} for bag in BAGS]
NAMES = [
    *("ABMIL", "TransformerABMIL", "SmABMIL", "SmTransformerABMIL", "ProbSmoothABMIL"),
    *("SmoothABMIL", "TransformerProbSmoothABMIL", "CLAM_SB", "DSMIL", "DTFDMIL", "PatchGCN"),
    *("DeepGraphSurv", "TransMIL", "CAMIL", "SETMIL", "GTP"),
]


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_each_trains_and_is_saved(name, plugins, tmp_path):
    small = {"att_dim": 8} if name in ("TransMIL", "SETMIL", "GTP") else {}
    small |= {"n_heads": 2, "n_clusters": 3} if name == "GTP" else {}
    small |= {"n_landmarks": 4} if name == "CAMIL" else {}
    scores = []
    for steps in (1, 3):
        model = BagClassifier(network=f"torchmil.{name}", steps=steps, batch_bags=4, **small)
        scores.append(model.fit(PLACED, LABELS).decision_function(PLACED))
    assert abs(scores[0] - scores[1]).max() > 1e-5
    model.save(tmp_path / "model")
    assert_array_equal(BagClassifier.load(tmp_path / "model").decision_function(PLACED), scores[1])


def test_clam_trains_as_in_a_loop_over_its_own_losses(plugins):
    plugins("""
        from torchmil.models import CLAM_SB

        @hybrid.register_network("mine")
        def clam(features, outputs):
            torch.manual_seed(0)
            criterion = nn.BCEWithLogitsLoss(pos_weight=torch.tensor(3.0))
            return CLAM_SB((features,), 4, k_sample=2, criterion=criterion)
        """)
    model = BagClassifier(network="mine", scaling="none", steps=5, learning_rate=0.05)
    torch.manual_seed(0)
    criterion = torch.nn.BCEWithLogitsLoss(pos_weight=torch.tensor(3.0))
    plain = models.CLAM_SB((4,), 4, k_sample=2, criterion=criterion)
    optimiser = torch.optim.Adam(plain.parameters(), lr=0.05)
    bags = [torch.tensor(bag, dtype=torch.float32)[None] for bag in BAGS]
    for _ in range(5):
        optimiser.zero_grad()
        for bag, label in zip(bags, torch.tensor(LABELS), strict=True):
            (sum(plain.compute_loss(label[None], bag)[1].values()) / len(bags)).backward()
        optimiser.step()
    expected = [plain(bag).item() for bag in bags]
    assert_allclose(model.fit(BAGS, LABELS).decision_function(BAGS), expected, atol=1e-3)


def test_clam_trains_on_when_its_margins_are_wide(plugins):
    model = BagClassifier(network="torchmil.CLAM_SB", scaling="none", steps=2, k_sample=3)
    wide = [100 * bag for bag in BAGS]
    assert model.fit(wide, LABELS).decision_function(wide).std() > 1


def test_a_wrapper_that_drops_the_loss_is_refused(plugins):
    plugins("""
        from torchmil.models import CLAM_SB

        @hybrid.register_network("mine")
        class Mine(nn.Module):
            def __init__(self, features, outputs):
                super().__init__()
                self.model = CLAM_SB((features,))

            def forward(self, x, mask):
                return self.model(x, mask)
        """)
    with pytest.raises(InputError, match="holds a CLAM_SB, whose compute_loss would be left out"):
        BagClassifier(network="mine").fit(BAGS, LABELS)


@pytest.mark.parametrize(
    ("name", "labels", "message"),
    [
        ("IIBMIL", LABELS, "updates its prototypes"),
        ("ABMIL", np.arange(12) % 3, "Use two classes"),
        ("PatchGCN", LABELS, "needs coords"),
        ("Nothing", LABELS, "There are: torchmil.ABMIL"),
    ],
)
def test_what_would_train_as_something_else_is_refused(name, labels, message, plugins):
    with pytest.raises(InputError, match=message):
        BagClassifier(network=f"torchmil.{name}").fit(BAGS, labels)
