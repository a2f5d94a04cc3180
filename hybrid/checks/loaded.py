"""The checks of a data set that has just been read, in their order."""

from hybrid.checks import copies, follow_up, ids, patients, targets, telling, values
from hybrid.checks.likeness import Likeness
from hybrid.checks.sample import Sample
from hybrid.reading.dataset import Dataset
from hybrid.reading.options import ReadOptions
from hybrid.reading.raw import Raw


def checked(data: Dataset, options: ReadOptions, raw: Raw | None = None) -> Dataset:
    """`raw` is what its reader found. For a model's new data, the features are settled."""
    data = follow_up.with_survival_checked(data, options)
    if data.other_task and len(data.known_targets) and not options.expected:
        data.other_task.check(data.known_targets)
    if data.is_read:
        values.check_finite(data)
    if not options.reads_labels:
        return data
    unread = raw.unread if raw else {}
    if not data.is_read or not data.bags.sizes.any():
        return patients.with_patients_grouped(data, None, unread, options)
    sample = _sample(data)
    if not options.expected:
        kept = ids.without_ids(data, sample, options)
        data, sample = kept, _again(kept, data, sample)
        kept = telling.without_labels(data, sample, bool(raw and raw.label_may_be_last), options)
        data, sample = kept, _again(kept, data, sample)
    likeness = Likeness.of(sample, len(data.bags))
    sketches = likeness.sketches(data.bags)
    kept = patients.with_patients_grouped(data, sketches, unread, options)
    if kept.bags is not data.bags:
        sample = _sample(kept)
        likeness = Likeness.of(sample, len(kept.bags))
        sketches = likeness.sketches(kept.bags)
    if not options.expected:
        targets.check_numbers_are_classes(kept, sketches, options)
        follow_up.check_no_time_is_a_feature(kept, sample, options)
        telling.check_telling_columns(kept, sample, options)
        values.check_wild_values(kept, sample, options)
    return copies.with_copies_grouped(kept, likeness, sketches, options)


def _sample(data: Dataset) -> Sample:
    return Sample.of(data.bags, data.task.strata(data.labels))


def _again(data: Dataset, before: Dataset, sample: Sample) -> Sample:
    return sample if data.bags is before.bags else _sample(data)
