"""Heat maps on the tissue, kinds of instance, and a model that averages folds."""

import json
import shutil

import h5py
import numpy as np
import openslide
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.special import expit

import sweeps
from hybrid import BagClassifier, InputError, Notice
from hybrid.reading.coordinates import Coordinates
from sweeps.apply.explanation import tissue
from tests.cohorts import noise_bags, table

CORNERS = 256 * np.indices((8, 11)).reshape(2, -1).T
IS_PLANTED = (abs(CORNERS - [1152, 896]) < 256).all(axis=1)  # four tiles


@pytest.fixture
def image(data_dir):
    if not (path := data_dir.parent / "cohorts/cmu_small_region.svs").exists():
        pytest.skip("OpenSlide's CMU-1-Small-Region.svs is absent")
    return path


@pytest.fixture
def explained(image, tmp_path):
    bags, labels = noise_bags(20, len(CORNERS)), np.arange(20) % 2
    bags[np.ix_(labels == 1, IS_PLANTED)] += 4
    model = BagClassifier("bag_linear").fit(bags, labels)
    for name in ("features", "images"):
        (tmp_path / name).mkdir()
    for name in ("shown", "lost", "broken"):
        with h5py.File(tmp_path / f"features/{name}.h5", "w") as file:
            file["features"], file["coords"] = bags[1], CORNERS
    shutil.copyfile(image, tmp_path / "images/shown.svs")
    (tmp_path / "images/broken.svs").write_text("no image")

    def explain():
        with pytest.warns(Notice) as notices:
            page = sweeps.explain(
                model, tmp_path / "features", tmp_path / "out", slides=tmp_path / "images"
            )
        return page.parent, " ".join(str(notice.message) for notice in notices)

    return explain


def test_a_planted_region_is_drawn_in_its_place_and_its_tiles_are_shown(
    explained, image, monkeypatch
):
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda f, *a, **k: figures.append(f) or save(f, *a, **k))
    out, notices = explained()
    assert "no image of their name, so they are drawn without tissue: 'lost'" in notices
    assert "can't read, so they are drawn without tissue: 'broken'" in notices
    with openslide.OpenSlide(image) as slide:
        planted = {
            slide.read_region(c.tolist(), 0, (256, 256)).convert("RGB").tobytes()
            for c in CORNERS[IS_PLANTED]
        }
    assert {Image.open(out / f"tiles/shown-for-{n}.png").tobytes() for n in range(1, 5)} == planted
    assert (out / "index.html").read_text().count('src="tiles/') == 10

    (axes,) = [figure.axes[0] for figure in figures if figure.axes[0].images]
    assert list(axes.images[0].get_extent()) == [0, 2220, 2967, 0]
    pixels = np.asarray(Image.open(out / "pictures/shown.png").convert("RGB"), int)
    to_pixels = axes.transData + axes.figure.transFigure.inverted()
    x, y = (to_pixels.transform(CORNERS + 128) * pixels.shape[1::-1]).T.astype(int)
    redness = np.subtract(*pixels[len(pixels) - y, x][:, [0, 2]].T)
    assert set(np.argsort(-redness)[:4]) == set(np.flatnonzero(IS_PLANTED))


def test_geojson_counts_from_the_scanned_area_as_qupath_does(explained, monkeypatch):
    stated = {
        "openslide.bounds-x": "100",
        "openslide.bounds-y": "40",
        "openslide.bounds-width": "900",
    }
    monkeypatch.setattr(openslide.OpenSlide, "properties", stated)
    out, _ = explained()
    first = [
        json.loads((out / f"geojson/{n}.geojson").read_text())["features"][0]
        for n in ("shown", "lost")
    ]
    assert [tile["geometry"]["coordinates"][0][0] for tile in first] == [[-100, -40], [0, 0]]


def test_a_thumbnail_is_read_in_blocks_and_microns_use_the_slide_s_scale(image, monkeypatch):
    sizes, read = [], openslide.OpenSlide.read_region
    monkeypatch.setattr(
        openslide.OpenSlide,
        "read_region",
        lambda s, c, level, size: sizes.append(size) or read(s, c, level, size),
    )
    monkeypatch.setattr(tissue, "_BLOCK", 500)
    in_microns = Coordinates(CORNERS * 0.499, 256 * 0.499, in_microns=True)
    shown = tissue.Images(image.parent, [image.stem]).tissue(
        image.stem, in_microns, np.array([40]), None
    )
    assert np.max(sizes) == 500
    with openslide.OpenSlide(image) as slide:
        whole = np.asarray(slide.get_thumbnail((1200, 1200)), int)
        assert_array_equal(
            shown.tiles[0], read(slide, CORNERS[40].tolist(), 0, (256, 256)).convert("RGB")
        )
    assert abs(np.asarray(shown.thumbnail, int) - whole).mean() < 8


@pytest.mark.parametrize("is_a_feature", [False, True])
def test_kinds_of_instance(is_a_feature, tmp_path):
    labels, kinds = np.arange(60) % 2, np.tile(["T", "B", "B", "=NK", "=NK"], 60)
    shift = np.select([kinds == "T", kinds == "=NK"], [np.repeat(labels, 5) * 3.0, -0.5], 0.25)
    rows = table(
        noise_bags(60) + shift.reshape(60, 5, 1),
        label=labels,
        patient=np.arange(60) // 2 * 2 + labels,
    ).assign(type=kinds)
    options = {} if is_a_feature else {"ignore_columns": ["type"]}
    model = sweeps.fit(rows, tmp_path / "model", {"method": "bag_linear"}, **options)
    out = sweeps.explain(model, rows, tmp_path / "out", by="type", pictures=False).parent
    by = pd.read_csv(out / "by.csv", index_col="kind")
    scores = pd.read_parquet(out / "instances.parquet")["score"].to_numpy().reshape(60, 5)
    assert by["lift"]["T"] == pytest.approx((scores[:, 0] - scores[:, 1:].mean(axis=1)).mean())
    assert by["speaks_for"][["T", "'=NK"]].tolist() == ["the class “1”", "the class “0”"]
    with pytest.raises(InputError, match="no column 'typo' of kinds"):
        sweeps.explain(model, rows, tmp_path / "out", by="typo")


@pytest.mark.parametrize("known_by", ["column", "id"])
def test_kinds_count_the_patients_of_bags_that_have_no_labels(known_by, tmp_path):
    donors = np.arange(60) // 2
    rows = table(noise_bags(30).repeat(2, axis=0) + noise_bags(60, seed=1) / 2, label=donors % 2)
    names = np.repeat([f"D{donor}" for donor in donors], 5)
    if known_by == "column":
        rows["donor_id"] = names
    else:
        rows["bag"] = names + np.tile(np.repeat(["_left", "_right"], 5), 30)
    rows["type"] = np.tile(list("TBBTB"), 60)
    model = sweeps.fit(rows, tmp_path / "model", {"method": "bag_linear"}, ignore_columns=["type"])
    new = rows.drop(columns="label")
    out = sweeps.explain(model, new, tmp_path / "out", by="type", pictures=False).parent
    assert pd.read_csv(out / "by.csv")["patients"].tolist() == [30, 30]


@pytest.mark.parametrize("covariates", [[], ["age"]])
def test_a_model_of_folds_is_their_mean(covariates, tmp_path):
    labels = np.arange(60) % 2
    rows = table(noise_bags(60) + 0.4 * labels[:, None, None], label=labels, age=np.arange(60) % 7)
    model = sweeps.fit(
        rows, tmp_path / "model", {"method": "bag_linear"}, folds=3, covariates=covariates
    )
    predicted = sweeps.predict(tmp_path / "model", rows, instance_scores=tmp_path / "i.csv")
    whole, each, alone = model.model_, [], []
    for model.model_ in whole.parts:
        chances = sweeps.predict(model, rows, instance_scores=tmp_path / "j.csv")["p_1"]
        each.append(np.log(chances / (1 - chances)))
        alone.append(pd.read_csv(tmp_path / "j.csv")["score"])
    assert_allclose(predicted["p_1"], expit(np.mean(each, axis=0)), atol=1e-6)
    assert_allclose(predicted["disagreement"], expit(each).std(axis=0, ddof=1), atol=1e-6)
    assert_allclose(pd.read_csv(tmp_path / "i.csv")["score"], np.mean(alone, axis=0), atol=1e-5)
    assert len(each) == 3 and predicted["disagreement"].min() > 0
    with pytest.raises(InputError, match="too few bags or groups for 70 folds"):
        sweeps.fit(rows, tmp_path / "model", {"method": "bag_linear"}, folds=70)
