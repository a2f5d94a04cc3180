import fcntl
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import sweeps
from hybrid import BagClassifier, InputError, Splits, load_dataset
from hybrid.errors import DamagedFileError
from sweeps.store import lock
from sweeps.store.folder import Store
from sweeps.store.result_file import decoded
from sweeps.store.schema import FORMAT_KEY
from tests.catalogue import METHODS, long_frame, quick_settings
from tests.stores import assert_undisturbed, fill, rows_of, small_study


@pytest.mark.slow
def test_the_estimator_reproduces_a_trial_of_every_method(tmp_path):
    long_frame().to_csv(path := tmp_path / "bags.csv", index=False)
    grids = [
        quick_settings(method) | {"labelled_fraction": 0.8}
        for method in METHODS
        if method != "nested"
    ]
    grids.append({"steps": 50, "xi": [2, 3], "select": {"compare": False}})
    study = {
        "datasets": [str(path)],
        "splits": {"repeats": 1, "first_seed": 4, "inits": 2},
        "grid": grids,
    }
    rows, data = rows_of(fill(study, tmp_path / "out")), load_dataset(path)
    assert set(rows["method"]) == set(METHODS)
    assert (
        rows["kl"].notna() == rows["method"].map(lambda name: "kl" in METHODS[name].diagnostics)
    ).all()
    split = Splits().split(data.labels, 4)
    for row in rows[rows["init"] == 1].itertuples():
        model = BagClassifier(**json.loads(row.settings), random_state=row.seed, init=row.init)
        model.fit(data.bags.take(split.train), data.labels[split.train])
        odds = model.decision_function(data.bags.take(split.test))
        assert_array_equal(row.test_bags, split.test)
        assert_allclose(
            odds, np.diff(np.stack(row.test_logits))[:, 0], atol=1e-3, err_msg=row.method
        )
        assert row.test_auc == pytest.approx(roc_auc_score(row.test_labels, odds))
        assert row.test_accuracy == model.score(data.bags.take(split.test), row.test_labels)


def test_a_trial_that_diverges_gets_a_row_that_says_so(tmp_path):
    rows = rows_of(
        fill(small_study(1, alpha=1.0, activation="relu", learning_rate=[1e30, 0.01]), tmp_path)
    )
    assert dict(zip(rows["learning_rate"], rows["status"], strict=True)) == {
        1e30: "diverged",
        0.01: "ok",
    }
    status = sweeps.status(tmp_path)
    assert (status.complete, status.diverged) == (True, 1)


def test_overlapping_files_of_two_writers_become_one_row_a_trial(tmp_path):
    one, other = (fill(small_study(3), tmp_path / str(size), size) for size in (2, 3))
    shutil.copytree(other / "results", one / "results", dirs_exist_ok=True)
    assert sweeps.status(one).stored == 6
    assert_undisturbed(fill(small_study(3), one), other)


def test_rows_rescued_from_a_repeating_file_survive_a_later_file_of_the_same_trials(tmp_path):
    store = Store(fill(small_study(1), tmp_path, pack_size=1))
    first, second = map(store.read, store.names())
    (tmp_path / "results" / store.names()[0]).rename(tmp_path / "results/0-a.parquet")
    store.write_rows("0-b.parquet", pa.concat_tables([first, second]))
    rows = rows_of(fill(small_study(1), tmp_path))
    assert list(rows.index) == sorted(table["trial_id"][0].as_py() for table in (first, second))


def test_a_narrowed_study_keeps_its_other_rows_and_export_drops_them(tmp_path):
    out = fill(small_study(1), fill(small_study(3), tmp_path / "out", pack_size=1))
    assert (sweeps.status(out).stored, len(rows_of(out))) == (2, 6)
    sweeps.export(out, tmp_path / "copy")
    assert_undisturbed(tmp_path / "copy", fill(small_study(1), tmp_path / "reference"))
    assert len(list(tmp_path.glob("copy/results/*"))) == 1


def with_flipped_bits(content):
    for place in range(0, len(content), 7):
        flipped = bytearray(content)
        flipped[place] ^= 1 << place % 8
        yield bytes(flipped)


def test_any_flipped_bit_of_a_new_file_is_noticed(tmp_path):
    (path,) = fill(small_study(2), tmp_path, pack_size=9).glob("results/*")
    for flipped in with_flipped_bits(path.read_bytes()):
        with pytest.raises(DamagedFileError):
            decoded(flipped, ["trial_id"], path.name)
    path.write_bytes(flipped)
    status = sweeps.status(tmp_path)
    assert (status.damaged, status.complete) == ([f"results/{path.name}"], False)


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_file_is_checked_against_its_schema(version):
    path = min(Path(__file__).parents[2].glob(f"fixtures/store-{version}/results/*"))
    rows = pq.read_table(path)
    assert decoded(path.read_bytes(), None, path.name).equals(rows)
    names, place = rows.column_names, rows.column_names.index("test_auc")
    for changed in (
        rows.rename_columns([name.replace("test_auc", "test_aua") for name in names]),
        rows.set_column(place, "test_auc", pa.array([1] * len(rows))),
        rows.set_column(names.index("n_test"), "n_test", pa.array([3] * len(rows))),
    ):
        sink = pa.BufferOutputStream()
        pq.write_table(changed.replace_schema_metadata(rows.schema.metadata), sink)
        with pytest.raises(DamagedFileError, match=r"columns are not|rows are not"):
            decoded(sink.getvalue().to_pybytes(), None, path.name)


def test_a_file_address_is_a_local_folder(tmp_path):
    folder = tmp_path / "new folder/deeper"
    fill(small_study(2), folder.as_uri())
    assert len(rows_of(folder)) == 4
    assert sweeps.write_report(folder.as_uri(), figures=False).parent == folder / "report"


WITHOUT_FLOCK = """
import errno, fcntl, sys, time

def refuse(*arguments):
    raise OSError(errno.ENOSYS, "Function not implemented")

fcntl.flock = refuse
"""


def test_without_flock_a_live_run_is_named_and_a_dead_one_gives_way(tmp_path, monkeypatch):
    monkeypatch.setattr("fcntl.flock", fcntl.flock)  # so that it is put back
    monkeypatch.setattr(lock, "LEASE_SECONDS", 2.0)
    exec(WITHOUT_FLOCK, {})
    hold = (
        "from sweeps.store import folder, lock; lock.LEASE_SECONDS = 2.0\n"
        "with folder.Store(sys.argv[1]).claim(): print(flush=True); time.sleep(300)"
    )
    command = [sys.executable, "-c", WITHOUT_FLOCK + hold, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as other:
        try:
            other.stdout.readline()
            with pytest.raises(InputError, match=f"another run .* holds {tmp_path}/.lease"):
                fill(small_study(1), tmp_path)
        finally:
            other.kill()
    assert (tmp_path / ".lease").exists()
    assert len(rows_of(fill(small_study(1), tmp_path))) == 2


def test_a_later_release_s_store_is_refused_and_left_alone(tmp_path):
    (path,) = fill(small_study(1), tmp_path, pack_size=9).glob("results/*")
    pq.write_table(pq.read_table(path).replace_schema_metadata({FORMAT_KEY: b"99"}), path)
    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        sweeps.run(small_study(1), tmp_path)
    assert path.exists()
    (tmp_path / "study.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match=r"study\.json has format version 99"):
        sweeps.status(tmp_path)
