"""The columns of the results. Those for settings and diagnostics follow from hybrid.settings."""

import pyarrow as pa

from hybrid.metrics import METRICS
from hybrid.settings import DIAGNOSTICS, Settings

FORMAT = 1
FORMAT_KEY = b"hybrid-mil results format"

_TYPES = {int: pa.int64(), float: pa.float64()}
SETTING_COLUMNS = tuple(key for key in Settings.model_fields if key != "candidates")
BAG_COLUMNS = ("test_bags", "test_bag_ids", "test_labels", "test_logits")

SCHEMA = pa.schema(
    {
        **dict.fromkeys(("trial_id", "dataset", "data_checksum", "split_scheme"), pa.string()),
        **dict.fromkeys(("split_seed", "fold", "init", "seed"), pa.int64()),
        **{
            key: _TYPES.get(Settings.model_fields[key].annotation, pa.string())  # type: ignore[arg-type]
            for key in SETTING_COLUMNS
        },
        "settings": pa.string(),
        "status": pa.string(),
        "n_train": pa.int64(),
        "n_test": pa.int64(),
        **{f"{part}_{metric}": pa.float64() for part in ("train", "test") for metric in METRICS},
        "threshold": pa.float64(),
        **{name: _TYPES.get(kind, pa.string()) for name, kind in DIAGNOSTICS.items()},
        "test_bags": pa.list_(pa.int32()),
        "test_bag_ids": pa.list_(pa.string()),
        "test_labels": pa.list_(pa.int32()),
        "test_logits": pa.list_(pa.list_(pa.float32())),
        "seconds": pa.float64(),
        **dict.fromkeys(("worker", "hardware", "versions"), pa.string()),
    },
    metadata={FORMAT_KEY: str(FORMAT)},
)
SCALAR_COLUMNS = tuple(name for name in SCHEMA.names if name not in BAG_COLUMNS)
