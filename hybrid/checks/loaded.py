"""The checks of a data set that has just been read, in their order."""

from hybrid.checks import copies, ids, patients, targets, telling, values
from hybrid.checks.copies import Likeness
from hybrid.checks.sample import Sample
from hybrid.checks.trust import stop_unless_trusted
from hybrid.reading.dataset import Dataset


def checked(data: Dataset) -> Dataset:
    """For a model's new data the features are settled, so only its bags are checked."""
    is_for_training, is_read = data.recipe.like is None, data.bags.numbers.is_read
    for doubt in data.doubts:
        stop_unless_trusted(*doubt, data.recipe)
    if is_for_training and len(data.known_targets):
        data.task.check(data.known_targets)
    if is_read:
        values.check_finite(data)
    if not data.recipe.has_target:
        return data
    if not is_read or not data.bags.sizes.any():
        return patients.with_patients_grouped(data, None)
    sample = _sample(data)
    if is_for_training:
        for without_features in (ids.without_ids, telling.without_labels):
            data = without_features(data, sample)
            sample = sample if data.bags is sample.bags else _sample(data)
    likeness = Likeness.of(sample, len(data.bags))
    sketches = likeness.sketches(data.bags)
    data = patients.with_patients_grouped(data, sketches)
    if data.bags is not sample.bags:  # a feature named the patients, and was left out
        sample = _sample(data)
        likeness = Likeness.of(sample, len(data.bags))
        sketches = likeness.sketches(data.bags)
    if is_for_training:
        targets.check_numbers_are_classes(data, sketches)
        telling.check_no_time_is_a_feature(data, sample)
        telling.check_telling_columns(data, sample)
        values.check_wild_values(data, sample)
    return copies.with_copies_grouped(data, likeness, sketches)


def _sample(data: Dataset) -> Sample:
    return Sample.of(data.bags, data.task.strata(data.labels))
