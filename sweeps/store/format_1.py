"""Only tests/sweeps/report/test_answer.py still asks here for the columns of format 1."""

from functools import partial

from hybrid.storage.migrations.store import result_columns

columns = partial(result_columns, 1)
