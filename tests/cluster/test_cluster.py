"""The real `ray up` and `ray submit`, and faults between nodes. The tests share one cluster."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import tomli_w
import yaml

import sweeps
from tests.cluster import launcher
from tests.cluster.lab import ADDRESSES, Lab, why_not_here
from tests.plugins import EXAMPLES
from tests.stores import assert_undisturbed, fill, hosts, rows_of, wait_for

pytestmark = pytest.mark.slow
WORKERS = ("worker1", "worker2")
STUDY = {
    "datasets": ["Musk1/", "Fox/"],
    "splits": {"repeats": 12},
    "grid": [{"method": "hdgm", "alpha": [0.5, 1.0], "steps": 200}],
}
RUN = (
    "hybrid-mil run study/study.toml --pack-size 1 --address " + ADDRESSES["head"] + ":6379 --out "
)


@pytest.fixture(scope="module")
def lab(data_dir):
    if reason := why_not_here(*launcher.PROGRAMS):
        pytest.skip(reason)
    lab = Lab()
    try:
        lab.build()
        launcher.prepare(lab)
        for name in ("Musk1", "Fox"):
            shutil.copytree(
                data_dir / name, lab.home("laptop") / "study" / name, copy_function=shutil.copyfile
            )
        (lab.home("laptop") / "study/study.toml").write_text(tomli_w.dumps(STUDY))
        lab.run("laptop", "ray up cluster.yaml --yes --disable-usage-stats")
        lab.run("laptop", "ray rsync-up cluster.yaml study/ '~/study/'")
        yield lab
    finally:
        lab.close()


@pytest.fixture(scope="module")
def reference(lab, tmp_path_factory):
    return fill(lab.home("laptop") / "study/study.toml", tmp_path_factory.mktemp("reference"))


def set_faults(lab, node, **faults):
    (lab.home(node) / "faults/next").write_text(json.dumps(faults))
    (lab.home(node) / "faults/next").replace(lab.home(node) / "faults/faults.json")


def start_with_both_workers_busy(lab, node, command, out):
    """Each worker is slowed once it has delivered, so the study lasts until the other has too."""
    for worker in WORKERS:
        set_faults(lab, worker, delay=4)
    process = lab.start(node, command)
    wait_for(lambda: len(hosts(out)) == 2 or process.poll() is not None, 400)
    assert process.poll() is None, lab.finish(process)
    return process


def test_from_a_laptop_to_a_report_with_a_worker_killed_on_the_way(lab, reference):
    # The workers are still joining as this starts.
    command = "ray submit cluster.yaml submit.py -- study/study.toml --pack-size 1"
    submit = start_with_both_workers_busy(lab, "laptop", command, lab.home("head") / "results")
    (victim,) = wait_for(lambda: lab.processes("worker1", "Trainable"))
    victim.kill()
    for worker in WORKERS:
        set_faults(lab, worker)
    assert "Test AUC" in lab.finish(submit)
    lab.run("laptop", "ray rsync-down cluster.yaml '~/results/' results/")

    fetched = lab.home("laptop") / "results"
    assert hosts(fetched) == set(WORKERS)
    assert_undisturbed(fetched, reference)
    local = sweeps.write_report(reference, figures=False).parent
    assert (fetched / "report/auc.csv").read_text() == (local / "auc.csv").read_text()
    assert not any((lab.home(worker) / "study").exists() for worker in WORKERS)


def test_the_examples_reach_workers_that_lack_their_files_and_get_verdicts(lab):
    study = shutil.copytree(EXAMPLES, lab.home("laptop") / "examples") / "study.toml"
    study.write_text(study.read_text().replace("150", "10").replace("= 40", "= 2"))
    lab.run("laptop", "ray rsync-up cluster.yaml examples/ '~/examples/'")
    lab.run("laptop", "ray submit cluster.yaml submit.py -- examples/study.toml --out own")
    out = lab.home("head") / "own"
    assert hosts(out) <= set(WORKERS) and sweeps.status(out).stored == 88
    assert not any((lab.home(worker) / "examples").exists() for worker in WORKERS)
    differences = pd.read_csv(out / "report/differences-auc.csv")
    for name in ("top_k", "deep_set", "DSMIL", "mean_logistic"):
        pairs = differences[differences["settings"].str.contains(name)]
        assert len(pairs) and pairs["low"].notna().all() and pairs["verdict"].notna().all()


def slides_in(folder):
    """Returns a study of them, which lacks only its data."""
    folder.mkdir(parents=True)
    for number in range(10):  # just too many values to be read into memory
        np.save(folder / f"s{number}.npy", np.random.default_rng(number).random((5000, 1024)) < 0.5)
    labels = [f"s{number},{number % 2}" for number in range(10)]
    (folder / "labels.csv").write_text("\n".join(["slide_id,label", *labels]))
    return {"splits": {"repeats": 2}, "grid": [{"method": "abmil", "epochs": 1, "xi": 4}]}


def test_data_and_results_in_a_bucket_with_the_ray_job_s_secret(lab):
    if not (minio := shutil.which("minio")):
        pytest.skip("needs minio, as the S3 server")
    study, server = slides_in(lab.home("head") / "upload"), f"{ADDRESSES['laptop']}:9000"
    (lab.home("laptop") / "s3/bucket").mkdir(parents=True)
    owner = f"MINIO_ROOT_USER={launcher.S3_USER} MINIO_ROOT_PASSWORD={launcher.S3_PASSWORD}"
    lab.start(
        "laptop", f"{owner} MINIO_UPDATE=off MINIO_BROWSER=off {minio} server --address {server} s3"
    )
    data, out = (f"s3://bucket/{name}?endpoint_override=http://{server}" for name in ("in", "out"))
    (lab.home("head") / "bucket.toml").write_text(tomli_w.dumps(study | {"datasets": [data]}))
    on_head = launcher.secret_of("head")
    upload = f'{on_head} python -c \'from pyarrow import fs; fs.copy_files("upload", "{data}")\''
    wait_for(lambda: lab.start("head", upload).wait() == 0)
    lab.run("head", f"{on_head} {RUN.replace('study/study.toml', 'bucket.toml')}'{out}'")
    lab.run("head", f"{on_head} hybrid-mil export '{out}' --out fetched")
    assert list(rows_of(lab.home("head") / "fetched")["status"]) == ["ok", "ok"]


def test_slides_are_read_on_each_worker_and_one_that_lacks_them_says_so(lab):
    study = slides_in(folder := lab.home("head") / "slides") | {"datasets": ["slides"]}
    (lab.home("head") / "slides.toml").write_text(tomli_w.dumps(study))
    command = RUN.replace("study/study.toml", "slides.toml") + "read"
    assert re.search("the worker on worker. can't read .*slides", lab.run("head", command, 1))
    for worker in WORKERS:
        shutil.copytree(folder, lab.home(worker) / "slides")
    lab.run("head", command)
    assert hosts(lab.home("head") / "read") <= set(WORKERS)
    assert list(rows_of(lab.home("head") / "read")["status"]) == ["ok", "ok"]


def test_a_driver_without_the_token_is_refused(lab):
    output = lab.run("head", f"RAY_AUTH_MODE=token RAY_AUTH_TOKEN=wrong {RUN} refused", status=2)
    assert "token" in output and "Traceback" not in output


def test_ray_job_submit(lab, reference):
    job = (
        "RAY_AUTH_MODE=token ray job submit --working-dir study -- hybrid-mil run study.toml "
        "--address auto --out ~/job"
    )
    lab.run("head", job)
    assert_undisturbed(lab.home("head") / "job", reference)


def test_a_worker_with_another_version_is_refused(lab):
    sources = [
        next(lab.home(w).glob("hybrid-mil-env/lib/*/site-packages/hybrid/seeds.py"))
        for w in WORKERS
    ]
    original = sources[0].read_text()
    try:
        for source in sources:
            source.write_text(original + "# another build\n")
        output = lab.run("head", RUN + "mixed", status=1)
    finally:
        for source in sources:
            source.write_text(original)
    assert "the worker on worker" in output and "Install the same version" in output
    assert not hosts(lab.home("head") / "mixed")


def test_a_node_cut_off_and_brought_back_and_then_a_node_killed(lab, reference):
    out = lab.home("head") / "faulty"
    run = start_with_both_workers_busy(lab, "head", RUN + "faulty", out)
    set_faults(lab, "worker2", hold=11)
    lab.network("laptop", "link set worker1 down")
    (log,) = lab.folder.glob("head/tmp/ray/session_2*/logs/gcs_server.out")
    wait_for(lambda: "health check failed" in log.read_text().lower())
    lab.network("laptop", "link set worker1 up")
    # Ray never takes back a node that it has declared dead, so it joins as a new one. With the
    # other node gone, only this one can finish the study.
    start = yaml.safe_load((lab.home("laptop") / "cluster.yaml").read_text())[
        "worker_start_ray_commands"
    ]
    lab.run("worker1", f"RAY_HEAD_IP={ADDRESSES['head']}; ray stop --force; {start[-1]}")
    lab.holders["worker2"].kill()
    set_faults(lab, "worker1")
    lab.finish(run)
    assert_undisturbed(out, reference)
