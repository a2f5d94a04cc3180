"""The columns of results files of format 1, which have no checksum to vouch for them."""

from functools import cache

import pyarrow as pa

from sweeps.store.schema import FIXED

_COLUMNS = {
    None: "trial_id dataset data_checksum split_scheme split_seed fold init seed settings status "
    "n_train n_test train_ce train_auc train_pr_auc train_accuracy train_balanced_accuracy test_ce "
    "test_auc test_pr_auc test_accuracy test_balanced_accuracy threshold test_bags test_bag_ids "
    "test_labels test_logits seconds worker hardware versions",  # which keep their types
    pa.string(): "method weighting scaling pooling activation class_weight chosen",
    pa.int64(): "contrast_bags hidden latent xi steps depth patience ensemble batch_instances "
    "trees inner_folds inner_repeats halving",
    pa.float64(): "alpha nu beta pool_power dropout weight_decay learning_rate validation_fraction "
    "cost labelled_fraction reconstruction kl steps_trained inner_auc",
}


@cache
def columns() -> dict[str, pa.DataType]:
    return {n: kind or FIXED[n] for kind, names in _COLUMNS.items() for n in names.split()}
