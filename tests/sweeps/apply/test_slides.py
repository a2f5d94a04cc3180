"""Studies on folders that stay on disk or lie in a bucket, and explanations of their models."""

import json
import re
import time

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pyarrow import fs

import sweeps
from hybrid import BagClassifier, InputError, load_dataset, progress
from hybrid.notices import collected
from hybrid.tasks.metrics import roc_auc
from sweeps.cli import main
from tests.catalogue import long_frame
from tests.slides import grid, write_slides
from tests.stores import assert_undisturbed, fill, rows_of


def study_of(path):
    grids = [{"method": ["abmil", "hdgm"], "network": "abmil", "xi": 8, "epochs": 2}]
    return {"datasets": [{"path": str(path), "name": "s"}], "splits": {"repeats": 2}, "grid": grids}


def test_the_default_study_suits_slides_and_a_dry_run_estimates_it(tmp_path, on_disk, capsys):
    write_slides(tmp_path / "f", 12, patches=60)
    command = ["run", str(tmp_path / "f"), "--out", str(tmp_path / "out"), "--workers", "0"]
    assert main(["inspect", str(tmp_path / "f")]) == 0
    assert "only the headers were read" in capsys.readouterr().out
    assert main([*command, "--dry-run"]) == 0
    assert re.search(r"time: \d+ \w+ on one core.*memory: \d\.\d GB", capsys.readouterr().err)
    assert main(command) == 0
    assert "ABMIL + HDGM" in capsys.readouterr().out
    rows = rows_of(tmp_path / "out")
    assert set(rows["method"]) == {"abmil", "hdgm", "bag_linear", "bag_trees", "auto2"}
    assert rows.groupby("method")["train_auc"].mean().min() > 0.8
    assert set(rows.query("method == 'hdgm'")["network"]) == {"abmil"}


@pytest.mark.slow
def test_workers_read_a_bucket_through_a_bounded_cache(s3, tmp_path, on_disk, monkeypatch):
    monkeypatch.setenv("HYBRID_MIL_CACHE_GB", "3e-5")
    write_slides(tmp_path / "f")
    files, root = fs.FileSystem.from_uri(s3)
    fs.copy_files(str(tmp_path / "f"), root, destination_filesystem=files)
    assert sweeps.inspect(s3)["classes"] == {"normal": 6, "tumour": 6}
    assert [path.suffix for path in (tmp_path / "cache/bags").glob("*.*")] == [".csv"]
    assert sweeps.run(study_of(s3), tmp_path / "out", workers=2, quiet=True).complete
    assert_undisturbed(tmp_path / "out", fill(study_of(tmp_path / "f"), tmp_path / "local"))
    assert 0 < sum(path.stat().st_size for path in (tmp_path / "cache/bags").glob("*.*")) <= 3e4
    bags = load_dataset(s3).bags
    monkeypatch.setenv("HYBRID_MIL_CACHE", str(tmp_path / "another-node"))
    fs.copy_files(str(tmp_path / "f/s01.h5"), f"{root}/s00.h5", destination_filesystem=files)
    with pytest.raises(InputError, match=r"s00\.h5 has changed"):
        bags[0]
    with pytest.raises(InputError, match="Check the address and the credentials"):
        load_dataset(s3.replace("/out", "/absent"))


@pytest.mark.slow
def test_a_long_pack_reports_its_progress_from_the_worker(bench, plugins, monkeypatch):
    from sweeps.execute.recorder import Recorder

    said = []
    monkeypatch.setattr(
        Recorder, "working", lambda _, pack, doing, share: said.append(f"{doing} {share:.0%}")
    )
    slow = "import time, torch, hybrid\n@hybrid.register_pooling('slow')\n"
    slow += "class Slow(torch.nn.Module):\n    def __init__(self, width): super().__init__()\n"
    slow += "    def forward(self, h, mask):\n        time.sleep(0.1)\n"
    slow += "        return (h * mask[..., None]).sum(1)\n"
    (bench.folder / "slow.py").write_text(slow)
    grids = [{"pooling": "slow", "batch_bags": 80, "steps": 40}]
    study = {"datasets": ["digits"], "splits": {"repeats": 1}, "grid": grids}
    assert sweeps.run(study, bench.out, workers=1, plugins=[bench.folder / "slow.py"]).complete
    assert any(re.fullmatch(r"training [1-9]\d?%", doing) for doing in said), said


def test_only_a_long_stage_gets_a_bar(capsys):
    bars = progress.Bars()
    bars(progress.Stage("Quick", 10, 5))
    assert not capsys.readouterr().err
    bars(stage := progress.Stage("Slow", 10, 4, started=time.monotonic() - 60))
    assert "Slow  40%" in capsys.readouterr().err
    stage.ended = True
    bars(stage)
    assert not bars.bars


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    write_slides(folder / "f", 48)
    sweeps.fit(folder / "f", folder / "model", {"method": "abmil", "batch_bags": 4, "xi": 32})
    return folder / "model"


def told(*arguments, **options):
    """What `explain` gives notice of."""
    with collected() as notices:
        sweeps.explain(*arguments, **options)
    return [notice.text for notice in notices]


def tiles_of(path):
    return json.loads(path.read_text())["features"]


@pytest.mark.parametrize("lazy", [False, True])
def test_explain_shows_the_planted_region_where_it_lies(model, tmp_path, lazy, request):
    if lazy:
        request.getfixturevalue("in_pieces")
    arrays, planted = write_slides(tmp_path / "f", 4)
    assert main(["explain", str(model), str(tmp_path / "f"), "--out", str(tmp_path / "x")]) == 0
    table, loaded = pd.read_parquet(tmp_path / "x/instances.parquet"), BagClassifier.load(model)
    assert list(table) == ["bag", "row", "score", "attention", "x", "y"]
    assert_allclose(table["attention"], np.concatenate(loaded.attention_weights(arrays)), atol=1e-5)
    assert_allclose(table["score"], np.concatenate(loaded.instance_scores(arrays)), atol=1e-4)
    slide = table.query("bag == 's03'")
    assert_array_equal(slide[["x", "y"]], grid(len(slide)))
    assert roc_auc(slide["attention"].to_numpy(), planted[3][slide["row"]]) > 0.95
    top = max(
        tiles_of(tmp_path / "x/geojson/s03.geojson"),
        key=lambda tile: tile["properties"]["measurements"]["attention"],
    )
    x, y = grid(len(slide))[slide["attention"].argmax()]
    ring = [[x, y], [x + 256, y], [x + 256, y + 256], [x, y + 256], [x, y]]
    assert top["geometry"] == {"type": "Polygon", "coordinates": [ring]}
    pixels = np.asarray(Image.open(tmp_path / "x/pictures/s03.png").convert("RGB"))
    assert (pixels == top["properties"]["color"]).all(axis=2).sum() > 500
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "x/predictions.csv", keep_default_na=False),
        sweeps.predict(model, tmp_path / "f"),
        check_dtype=False,
    )
    page = (tmp_path / "x/index.html").read_text()
    assert f"<td>{slide['attention'].argmax()}</td><td>{x}</td><td>{y}</td>" in page
    assert all((tmp_path / "x" / link).exists() for link in re.findall(r'href="(.*?)"', page))


@pytest.mark.parametrize(
    ("on_coords", "on_file", "side"),
    [
        ({"patch_size": 100, "patch_level": 1, "downsample": [4.0, 4.0]}, {}, 400),  # CLAM
        ({"patch_size": 100, "patch_size_level0": 200}, {}, 200),  # TRIDENT
        ({}, {"unit": "um", "tile_size_um": 128.0}, 256),  # STAMP
    ],
)
def test_each_tool_s_coordinates_become_pixels(model, tmp_path, on_coords, on_file, side):
    write_slides(tmp_path / "f", 2, ".pt")
    (tmp_path / "patches").mkdir()
    with h5py.File(tmp_path / "patches/s00_patches.h5", "w") as file:
        file["coords"] = grid(100) + 10
        file["coords"].attrs.update(on_coords)
        file.attrs.update(on_file)
    options = {"coords": tmp_path / "patches"}
    said = told(model, tmp_path / "f", tmp_path / "x", **options)
    assert "no coordinates for 's01.pt'" in said[0]
    assert any("no GeoJSON" in line for line in said) == bool(on_file)
    sweeps.explain(model, tmp_path / "f", tmp_path / "x", microns_per_pixel=0.5, **options)
    (ring,) = tiles_of(tmp_path / "x/geojson/s00.geojson")[0]["geometry"]["coordinates"]
    start = 20 if on_file else 10
    assert (ring[0], ring[2]) == ([start] * 2, [start + side] * 2)
    known = pd.read_parquet(tmp_path / "x/instances.parquet").groupby("bag")["x"].count()
    assert known.to_dict() == {"s00": 100, "s01": 0}
    (tmp_path / "patches/s00_patches.h5").rename(tmp_path / "patches/s01.h5")
    with pytest.raises(InputError, match="but the bag has 107 instances"):
        sweeps.explain(model, tmp_path / "f", tmp_path / "x", **options)


def test_a_patient_s_slides_get_a_picture_each_and_old_pictures_go(model, tmp_path):
    write_slides(tmp_path / "f", 4)
    options = {"file_table": tmp_path / "f/labels.csv", "bag_column": "case_id"}
    sweeps.explain(model, tmp_path / "f", tmp_path / "x", **options)
    table = pd.read_parquet(tmp_path / "x/instances.parquet")
    assert_allclose(table.groupby("bag")["attention"].sum(), [1, 1], atol=1e-5)
    second = table.query("file == 's02'")
    assert_array_equal(second[["row", "file_row"]], np.c_[100:214, 0:114])
    assert len(list((tmp_path / "x/pictures").iterdir())) == 4
    (tmp_path / "x/pictures/mine.png").touch()
    sweeps.explain(model, tmp_path / "f", tmp_path / "x", pictures=False)
    assert [path.name for path in (tmp_path / "x/pictures").iterdir()] == ["mine.png"]
    with pytest.raises(InputError, match="holds the bags"):
        sweeps.explain(model, tmp_path / "f", tmp_path / "f")


@pytest.mark.parametrize("ids", ["c{}", "{}"])
def test_a_table_s_own_ids_and_coordinates_stay_with_their_instances(tmp_path, ids):
    frame = long_frame(6, classes=("a", "b", "c")).sample(frac=1, random_state=0)
    frame["bag"] = frame["bag"].replace("001", "../<b>x")
    frame["conf_id"] = [ids.format(7 * n % 997) for n in range(len(frame))]
    frame = frame.assign(x=np.arange(len(frame)) * 3, y=5, row="r")
    frame.to_csv(tmp_path / "bags.csv", index=False)
    ignored = ["x", "y", "row"]
    fitted = sweeps.fit(
        tmp_path / "bags.csv", tmp_path / "m", {"steps": 20}, ignore_columns=ignored
    )
    page = sweeps.explain(tmp_path / "m", tmp_path / "bags.csv", tmp_path / "x").read_text()
    assert "<b>x" not in page and len(list((tmp_path / "x/pictures").iterdir())) == 6
    sweeps.predict(tmp_path / "m", tmp_path / "bags.csv", instance_scores=tmp_path / "i.csv")
    given, older = pd.read_csv(tmp_path / "bags.csv"), pd.read_csv(tmp_path / "i.csv")
    assert list(older)[:5] == ["bag", "instance", "score_a", "score_b", "score_c"]
    alone = fitted.decision_function(given[["f1", "f2", "f3", "f4"]].to_numpy()[:, None])
    for table in (pd.read_parquet(tmp_path / "x/instances.parquet"), older):
        joined = given.merge(table, on=["bag", "conf_id"], validate="1:1")
        assert_allclose(joined[["score_a", "score_b", "score_c"]], alone, atol=1e-5)
        assert_array_equal(joined["x_x"], joined["x_y"])


@pytest.mark.parametrize(("written", "read"), [("1 000", 1000), ("1,000", None), ("left", None)])
@pytest.mark.parametrize("as_folder", [False, True])
def test_coordinates_are_read_like_any_number_or_not_at_all(tmp_path, written, read, as_folder):
    frame, data = long_frame(4).assign(x=written, y="7"), tmp_path / "data"
    if as_folder:
        data.mkdir()
        frame[["bag", "label"]].drop_duplicates().to_csv(data / "labels.csv", index=False)
        for name, rows in frame.groupby("bag"):
            rows.drop(columns=["bag", "label"]).to_csv(data / f"{name}.csv", index=False)
    else:
        frame.to_csv(data, index=False)
    model = sweeps.fit(data, tmp_path / "m", {"steps": 1}, ignore_columns=["x", "y"])
    said = told(model, data, tmp_path / "x", pictures=False)
    table = pd.read_parquet(tmp_path / "x/instances.parquet")
    assert list(table) == ["bag", "row", "score", "x", "y"] and set(table["x"]) == {read or written}
    assert any("not used as coordinates" in line for line in said) == (read is None)


def test_explain_refuses_other_features_and_leaves_the_user_s_files_alone(model, tmp_path):
    write_slides(tmp_path / "wide", 2, features=9)
    write_slides(tmp_path / "f", 2)
    with pytest.raises(InputError, match="have 9 features, but the model was trained on 8"):
        sweeps.explain(model, tmp_path / "wide", tmp_path / "x")
    assert not list(tmp_path.glob("x/*"))
    (mine := tmp_path / "x/geojson/s01.geojson").parent.mkdir(parents=True)
    mine.write_text("my annotations")
    with pytest.raises(InputError, match=r"s01\.geojson is not from an earlier explanation"):
        sweeps.explain(model, tmp_path / "f", tmp_path / "x")
    sweeps.explain(model, tmp_path / "f", tmp_path / "x", pictures=False)
    assert mine.read_text() == "my annotations"
    with pytest.raises(InputError, match="overwrite a file in use"):
        sweeps.explain(model, tmp_path / "x/predictions.csv", tmp_path / "x")


def test_a_table_s_slides_are_drawn_apart_or_the_overlap_is_named(tmp_path):
    frame = long_frame(2).assign(x=lambda f: f.groupby("bag").cumcount(), y=0, score=1, own_score=2)
    frame = pd.concat([frame.assign(slide="left"), frame.assign(slide="Möller")])
    ignored = ["x", "y", "slide", "score", "own_score"]
    fitted = sweeps.fit(frame, tmp_path / "m", {"steps": 1}, ignore_columns=ignored)
    said = told(fitted, frame, tmp_path / "x")
    assert (
        len(tiles_of(tmp_path / "x/geojson/001-Möller.geojson")) == sum(frame["bag"] == "001") / 2
    )
    table = pd.read_parquet(tmp_path / "x/instances.parquet")
    assert table[["own_own_score", "own_score"]].iloc[0].tolist() == [1, 2] and not said
    said = told(fitted, frame.drop(columns="slide"), tmp_path / "x")
    assert "have the same coordinates" in said[0]


def test_the_default_study_samples_bags_that_would_fill_a_batch_alone(tmp_path):
    for number in range(4):
        np.save(tmp_path / f"s{number}.npy", np.random.default_rng(number).random((110_000, 2)))
    (tmp_path / "labels.csv").write_text("slide,label\ns0,0\ns1,1\ns2,0\ns3,1")
    assert sweeps.run(tmp_path, tmp_path / "out", dry_run=True).wanted == 5 * 2 * 2
