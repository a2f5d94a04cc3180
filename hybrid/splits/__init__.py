"""Who is tested: one file for each kind of split plan."""

from hybrid.splits.drawn import Splits
from hybrid.splits.given import GivenSplits
from hybrid.splits.plan import Place, Split, SplitPlan, trial_seed

__all__ = ["GivenSplits", "Place", "Split", "SplitPlan", "Splits", "trial_seed"]
