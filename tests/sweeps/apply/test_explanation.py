"""What an explanation lists, draws and copies is so."""

import datetime
import json
import re

import h5py
import numpy as np
import pandas as pd
import pytest
from matplotlib import colormaps
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import sweeps
from hybrid import InputError
from hybrid.notices import collected
from hybrid.reading.coordinates import read_coordinates
from hybrid.samples.files.location import LocalFolder
from hybrid.tasks.classification import Classification
from sweeps.apply.explanation import page
from sweeps.apply.explanation.instances import Explained
from sweeps.apply.explanation.pictures import mean_map

LINEAR = {"method": "bag_linear"}
BAGS, SIZE = 60, 12
KINDS = np.arange(BAGS) % 2


def planted(causes):
    """Row 7 of each bag is shifted by that bag's row of `causes`, and row 3 by the next's."""
    values = 0.2 * np.random.default_rng(0).normal(size=(BAGS, SIZE, 3))
    for row, shifts in zip((7, 3), causes, strict=False):
        values[:, row] += shifts
    frame = pd.DataFrame(values.reshape(-1, 3)).add_prefix("f")
    return frame.assign(bag=np.repeat([f"b{n}" for n in range(BAGS)], SIZE))


def listed(frame, targets, folder, settings=LINEAR, **options):
    """For each bag, the first row that the page lists for each claim."""
    frame = frame.assign(**{name: np.repeat(values, SIZE) for name, values in targets.items()})
    model = sweeps.fit(frame, folder / "m", settings, **options)
    html = sweeps.explain(model, frame, folder / "x", pictures=False).read_text()
    pattern = r"favour of (.*?)</caption>.*?<td>(\d+)</td>"
    return [dict(re.findall(pattern, bag, re.DOTALL)) for bag in html.split("<section>")[1:]]


@pytest.mark.parametrize("settings", [LINEAR, {"method": "abmil"}])
@pytest.mark.parametrize(
    ("targets", "options", "claims"),
    [
        ({"label": KINDS}, {}, ["the class “0”", "the class “1”"]),
        (
            {"label": 100 + 10 * KINDS + np.linspace(0, 1, BAGS)},
            {"task": "regression"},
            ["a low value", "a high value"],
        ),
        (
            {"time": 20 - 10 * KINDS + np.linspace(0, 1, BAGS), "event": np.ones(BAGS, int)},
            {"task": "survival", "time_column": "time", "event_column": "event"},
            ["a late event", "an early event"],
        ),
    ],
)
def test_the_page_lists_the_cause_on_either_side(tmp_path, targets, options, claims, settings):
    frame = planted([np.outer(6 * KINDS - 3, [1, 0, 0])])
    firsts = listed(frame, targets, tmp_path, settings, **options)
    assert firsts == [{claims[kind]: "7"} for kind in KINDS]


def test_the_page_lists_the_cause_of_each_of_three_classes(tmp_path):
    classes = np.arange(BAGS) % 3
    firsts = listed(planted([3 * np.eye(3)[classes]]), {"label": classes}, tmp_path)
    assert firsts == [{f"the class “{label}”": "7"} for label in classes]


def test_the_page_lists_the_cause_of_each_label_and_of_none(tmp_path):
    owls = np.arange(BAGS) // 2 % 2
    frame = planted([np.outer(6 * KINDS - 3, [1, 0, 0]), np.outer(6 * owls - 3, [0, 1, 0])])
    options = {"task": "multilabel", "label_column": ["cat", "owl"]}
    neither, cat, owl, both = listed(frame, {"cat": KINDS, "owl": owls}, tmp_path, **options)[:4]
    assert neither in ({"no label": "7"}, {"no label": "3"})
    assert (cat, owl) == ({"the label “cat”": "7"}, {"the label “owl”": "3"})
    assert both == cat | owl


def test_attention_weighs_only_the_instances_on_the_side_of_the_decision():
    read_out = Classification.read_out(np.array(["no", "yes"]), 2.0, 0.0, 1.0)
    scores, attention = np.array([9, 3, -8, 1, -1.0]), [0.3, 0.01, 0.01, 0.48, 0.2]
    outputs = np.array([0, 1.5])  # below the threshold of 2
    evidence = read_out.evidence(outputs, np.c_[np.zeros(5), scores])
    table = pd.DataFrame({"row": range(5), "score": scores, "attention": attention})
    entry = page.Entry("b", "")
    entry.add_instances(Explained("b", outputs, "", read_out, evidence, table, [], []), [])
    (listing,) = entry.listings
    assert listing.claim == "the class “no”"
    assert [row[0] for row in listing.rows] == ["4", "3", "2", "1", "0"]


def lattice(columns, rows):
    return np.indices((rows, columns)).reshape(2, -1).T[:, ::-1]


@pytest.mark.parametrize("stride", [64, 100, 256, 300])
def test_a_spot_gets_the_mean_of_the_patches_that_cover_it(stride):
    rng = np.random.default_rng(0)
    corners = (stride * lattice(9, 6) + 0.5)[rng.random(54) < 0.7]
    values = rng.normal(size=len(corners))
    x, y, means = mean_map(corners, 256, values)
    for spot in rng.uniform([x[0], y[0]], [x[-1], y[-1]], (300, 2)):
        covering = values[((corners <= spot) & (spot < corners + 256)).all(axis=1)]
        shown = means[y.searchsorted(spot[1]) - 1, x.searchsorted(spot[0]) - 1]
        assert_allclose(shown, covering.mean() if len(covering) else np.nan, atol=1e-9)


def test_scattered_patches_too_small_to_draw_still_count():
    corners = np.random.default_rng(0).uniform(0, 1e6, (5000, 2))
    x, y, means = mean_map(corners, 1, np.where(corners[:, 0] < 5e5, -1.0, 1.0))
    assert max(len(x), len(y)) < 500 and 4800 < np.isfinite(means).sum() <= 5000
    assert [np.nanmax(means[:, :200]), np.nanmin(means[:, -200:])] == [-1, 1]


def write_h5(path, attributes, **arrays):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(arrays)
        file.attrs.update(attributes)


@pytest.fixture(scope="module")
def slide_model(tmp_path_factory):
    """A model with attention, and two patches of which it takes the first for a tumour."""
    folder, rng = tmp_path_factory.mktemp("slides"), np.random.default_rng(0)
    for number in range(20):
        patches = 0.2 * rng.normal(size=(12, 3)) - [1, 0, 0]
        patches[: 6 * (number % 2), 0] += 2
        np.save(folder / f"s{number}.npy", patches)
    labels = pd.DataFrame({"slide": [f"s{n}" for n in range(20)], "label": np.arange(20) % 2})
    labels.to_csv(folder / "labels.csv", index=False)
    model = sweeps.fit(folder, tmp_path_factory.mktemp("m") / "m", {"method": "abmil"})
    return model, np.load(folder / "s1.npy")[5:7]


def test_both_heat_maps_draw_the_mean_where_patches_overlap(slide_model, tmp_path):
    model, patches = slide_model
    size = {"patch_size_level0": 512}
    write_h5(tmp_path / "f/s.h5", size, features=patches, coords=[[0, 0], [64, 0]])
    sweeps.explain(model, tmp_path / "f", tmp_path / "x", allow_shift=True)
    scores = pd.read_parquet(tmp_path / "x/instances.parquet")["score"]
    assert scores[0] > 1 and scores[1] < -1
    mean_score = 0.5 + scores.mean() / scores.abs().max() / 2
    picture = np.asarray(Image.open(tmp_path / "x/pictures/s.png").convert("RGB"))
    # Two shares of attention have the mean 1, in the middle of the scale.
    expected = colormaps["viridis"](0.5), colormaps["coolwarm"](mean_score)
    for panel, colour in zip(np.array_split(picture, 2, axis=1), expected, strict=True):
        assert (np.abs(panel - 255 * np.array(colour[:3])) < 3).all(axis=2).mean() > 0.2


def test_stamp_1_s_tiles_are_placed_in_microns_and_then_in_pixels(slide_model, tmp_path):
    model, patches = slide_model
    arrays = {"feats": patches, "coords": [[224, 0], [1120, 448]], "augmented": [False] * 2}
    write_h5(tmp_path / "f/s.h5", {"extractor": "any"}, **arrays)
    with collected() as notices:
        sweeps.explain(model, tmp_path / "f", tmp_path / "x", allow_shift=True)
    said = " ".join(notice.text for notice in notices)
    assert "for tiles of 256 µm" in said and "no GeoJSON" in said
    assert not list(tmp_path.glob("x/geojson/*"))
    table = pd.read_parquet(tmp_path / "x/instances.parquet")
    assert_array_equal(table[["x", "y"]], [[256, 0], [1280, 512]])
    sweeps.explain(model, tmp_path / "f", tmp_path / "x", allow_shift=True, microns_per_pixel=0.5)
    tiles = json.loads((tmp_path / "x/geojson/s.geojson").read_text())["features"]
    (ring,) = tiles[1]["geometry"]["coordinates"]
    assert (ring[0], ring[2]) == ([2560, 1024], [3072, 1536])


@pytest.mark.parametrize(
    ("arrays", "attributes", "stride", "side", "in_microns"),
    [
        (["feats", "augmented"], {"extractor": "STAMP-extract-1.1_uni"}, 224, 256, True),
        (["feats", "augmented"], {}, 224, 256, True),
        (["feats"], {"extractor": "ctranspath"}, 224, 256, True),
        (["feats"], {"extractor": "uni", "unit": "um", "tile_size": 224.0}, 224, 224, True),
        (["feats"], {"extractor": "uni", "tile_size_um": 224.0}, 224, 224, True),
        (["feats", "augmented"], {"extractor": "marugoto-extract"}, 512, 512, False),
        (["feats"], {"extractor": "uni", "patch_size_level0": 224}, 224, 224, False),
        (["feats"], {}, 224, 224, False),
        (["features"], {"extractor": "uni"}, 224, 224, False),
    ],
)
def test_only_stamp_1_s_files_are_converted(tmp_path, arrays, attributes, stride, side, in_microns):
    content = dict.fromkeys(arrays, np.zeros(6))
    write_h5(tmp_path / "s.h5", attributes, coords=stride * lattice(3, 2), **content)
    read = read_coordinates(LocalFolder(tmp_path), "s.h5", 6, alone=False)
    assert (read.side, read.in_microns) == (side, in_microns)
    assert_array_equal(read.corners, side * lattice(3, 2))


def test_stamp_1_s_other_tile_sizes_need_its_record(tmp_path):
    arrays = {"feats": np.zeros(6), "coords": 512 * lattice(3, 2)}
    write_h5(tmp_path / "s.h5", {"extractor": "STAMP-extract-1.1_uni"}, **arrays)
    with pytest.raises(InputError, match=r"s\.h5 is from STAMP 1.*info\.json"):
        read_coordinates(LocalFolder(tmp_path), "s.h5", 6, alone=False)
    (tmp_path / "info.json").write_text('{"microns": 128, "patch_size": 512}')
    read = read_coordinates(LocalFolder(tmp_path), "s.h5", 6, alone=False)
    assert_array_equal(read.corners, 128 * lattice(3, 2))


def user_columns():
    """Four rows, of which the last two alone would pass for other types."""
    day = datetime.date(2024, 3, 1)
    return pd.DataFrame(
        {
            "depth": [0.1 + 0.2, -1e-05, np.nan, 2.0],
            "visits": [3, 0, -4, 12],
            "serial": pd.array([2**53 + 1, None, 3, 4], "Int64"),
            "is_edge": [True, False, True, True],
            "is_checked": pd.array([True, False, None, None], "boolean"),
            "day": [day, day, None, day],
            "seen": pd.to_datetime(["2024-03-01 14:30:05", None] * 2).as_unit("us"),
            "code": ["007", "010", "12", "13"],
            "well": ["12E3", "1E5", "2E1", "3E4"],
            "section": ["1.1", "1.10", "1.2", "2.1"],
            "no_date": ["2024-13-45"] * 4,
            "remark": ["NA", None, "ok", "3"],
        }
    )


@pytest.mark.parametrize("form", ["parquet", "csv", "commas", "folder"])
def test_the_user_s_columns_keep_their_types_and_values(tmp_path, form):
    given, data = pd.concat([user_columns()] * 4, ignore_index=True), tmp_path / "data"
    if form == "parquet":
        given = given.assign(digits="12", small=np.float32(0.1))
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(16, 2))).add_prefix("f")
    frame = given.join(features).assign(bag=[f"b{n // 2}" for n in range(16)])
    frame["label"] = np.arange(16) // 8
    if form == "parquet":
        frame.to_parquet(data := data.with_suffix(".parquet"))
    elif form == "folder":
        data.mkdir()
        frame[["bag", "label"]].drop_duplicates().to_csv(data / "labels.csv", index=False)
        for name, rows in frame.groupby("bag"):
            rows.drop(columns=["bag", "label"]).to_csv(data / f"{name}.csv", index=False)
    else:
        marks = {"sep": ";", "decimal": ","} if form == "commas" else {}
        frame.to_csv(data, index=False, **marks)
    model = sweeps.fit(data, tmp_path / "m", LINEAR, ignore_columns=list(given))
    html = sweeps.explain(model, data, tmp_path / "x", pictures=False).read_text()
    assert "<td>9007199254740993</td>" in html and "<td></td><td>-4</td>" in html
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "x/instances.parquet")[list(given)], given, check_exact=True
    )
    sweeps.predict(model, data, instance_scores=tmp_path / "i.csv")
    written = pd.read_csv(tmp_path / "i.csv", dtype=str, keep_default_na=False)[list(given)]
    assert written.to_csv(index=False) == given.to_csv(index=False)


def test_instances_that_name_no_slide_are_drawn_too(tmp_path):
    frame = planted([]).head(4 * SIZE).assign(x=range(4 * SIZE), y=0, slide=[1, None] * 2 * SIZE)
    frame = frame.astype({"slide": "Int64"}).assign(label=np.repeat(KINDS[:4], SIZE))
    model = sweeps.fit(frame, tmp_path / "m", LINEAR, ignore_columns=["x", "y", "slide"])
    sweeps.explain(model, frame.head(SIZE), tmp_path / "x")
    assert {path.name for path in (tmp_path / "x/pictures").iterdir()} == {"b0-.png", "b0-1.png"}
    assert pd.read_parquet(tmp_path / "x/instances.parquet")["x"].tolist() == list(range(SIZE))
