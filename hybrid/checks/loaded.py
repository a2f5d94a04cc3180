"""The checks of a data set that has just been read, in their order."""

from hybrid.checks import copies, ids, patients, targets, telling, values
from hybrid.checks.copies import Likeness
from hybrid.checks.excerpt import Excerpt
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
    excerpt = _excerpt(data)
    if is_for_training:
        for without_features in (ids.without_ids, telling.without_labels):
            data = without_features(data, excerpt)
            excerpt = excerpt if data.bags is excerpt.bags else _excerpt(data)
    likeness = Likeness.of(excerpt, len(data.bags))
    sketches = likeness.sketches(data.bags)
    data = patients.with_patients_grouped(data, sketches)
    if data.bags is not excerpt.bags:  # a feature named the patients, and was left out
        excerpt = _excerpt(data)
        likeness = Likeness.of(excerpt, len(data.bags))
        sketches = likeness.sketches(data.bags)
    if is_for_training:
        targets.check_numbers_are_classes(data, sketches)
        telling.check_no_time_is_a_feature(data, excerpt)
        telling.check_telling_columns(data, excerpt)
        values.check_wild_values(data, excerpt)
    return copies.with_copies_grouped(data, likeness, sketches)


def _excerpt(data: Dataset) -> Excerpt:
    return Excerpt.of(data.bags, data.task.strata(data.labels))
