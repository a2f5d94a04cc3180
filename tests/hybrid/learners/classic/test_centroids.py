"""auto2's machines that keep no instance."""

from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose
from safetensors.numpy import load_file
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from hybrid import BagClassifier
from hybrid.learners.classic.centroids import validated_centroid_machines
from hybrid.learners.classic.matching import validated_machines
from hybrid.learners.classic.svm import fit_fourier_svm, fourier_features
from hybrid.samples.arrays import bags_of
from hybrid.samples.bags import Bags
from tests.catalogue import job_of, witness_bags
from tests.cohorts import noise_bags


def witness_job(count=60):
    arrays, labels = witness_bags(count)
    return job_of(bags_of(arrays), labels, method="auto2")


def test_random_features_give_the_gaussian_kernel():
    x = noise_bags(1, 30)[0]
    features = fourier_features(x, 8.0)
    assert_allclose(features @ features.T, np.exp(-cdist(x, x, "sqeuclidean") / 8), atol=0.05)


def test_the_tangent_is_that_of_the_scores():
    job, (at, step) = witness_job(20), noise_bags(2, 20).astype(np.float32)
    svm = fit_fourier_svm(at, job.rows, job, are_features=False)
    tangent = svm.linearised(at, at + 0.01 * step, job.rows) - svm.scores(at)
    assert abs(tangent).max() > 5e-3
    assert_allclose(tangent, svm.scores(at + 0.01 * step) - svm.scores(at), atol=1e-3)


def test_each_machine_ranks_about_as_well_as_the_one_with_instances():
    job, (arrays, labels) = witness_job(), witness_bags(300, seed=1)
    exact = validated_machines(job, "clipped")
    for view, machine in validated_centroid_machines(job, "clipped", 4000).items():
        ours, theirs = (
            roc_auc_score(labels, validated.model.logits(bags_of(arrays))[:, 1])
            for validated in (machine, exact[view])
        )
        assert ours > max(theirs - 0.05, 0.85), view


def test_a_centroid_needs_ten_groups_and_ten_different_instances():
    job = witness_job()
    alike = Bags.of(np.eye(4, dtype=np.float32)[job.bags.owners % 4], job.bags.sizes)
    for few in (replace(job, groups=np.arange(60) % 9), replace(job, bags=alike)):
        (machine,) = validated_centroid_machines(few, "none", 4000).values()
        assert not len(machine.model.references.bags.instances)


def test_the_default_model_holds_no_instance_and_no_row_for_each_bag(tmp_path):
    bags, labels = noise_bags(61, width=16), np.arange(61) % 2
    bags[labels == 1, 0, :4] += 3
    model = BagClassifier().fit(bags, labels)
    model.save(tmp_path / "model")
    assert {"miles", "set_kernel"} <= set(model.model_.diagnostics["members"].split(", "))
    instances = np.vstack(bags)
    scaled = (instances - instances.mean(axis=0)) / instances.std(axis=0)
    for array in load_file(tmp_path / "model").values():
        assert 61 not in array.shape
        if array.ndim == 2 and array.size and array.shape[1] == 16:
            assert cdist(array, np.r_[instances, scaled], "cosine").min() > 0.02
