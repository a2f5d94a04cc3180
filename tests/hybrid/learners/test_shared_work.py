"""Methods that share work in a pack each report the time that they would take alone."""

from types import SimpleNamespace

import pytest
from sklearn.ensemble import ExtraTreesClassifier

from hybrid.samples.arrays import bags_of
from hybrid.training.learner import fit_pack
from tests.catalogue import job_of, witness_bags


def test_trees_that_another_setting_grew_count_in_the_training_time(monkeypatch):
    grown, fit = [0], ExtraTreesClassifier.fit

    def counted(forest, *data):
        grown[0] += forest.n_estimators - len(getattr(forest, "estimators_", ()))
        return fit(forest, *data)

    monkeypatch.setattr(ExtraTreesClassifier, "fit", counted)
    monkeypatch.setattr("hybrid.training.job.time", SimpleNamespace(perf_counter=lambda: grown[0]))
    arrays, labels = witness_bags(40)
    bags = bags_of(arrays)
    jobs = [job_of(bags, labels, method="bag_trees", trees=count) for count in (12, 24, 6)]
    together = [model.seconds for model in fit_pack(jobs)]
    assert grown[0] == together[1]
    assert together == pytest.approx([fit_pack([job])[0].seconds for job in jobs])
