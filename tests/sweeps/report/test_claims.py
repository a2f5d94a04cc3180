"""A report says only what is shown, of the bags that were tested, and in the user's own names."""

import re

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import sweeps
from hybrid.notices import collected
from hybrid.tasks.classification import AUC
from hybrid.training.stored import MethodInfo, StoredSettings
from sweeps.plan.study import load_study
from sweeps.plan.trials import resolve
from sweeps.report.analysis import Analysis
from sweeps.report.answer import answer
from sweeps.report.compose import compose, printed
from sweeps.report.naming import name_all
from sweeps.report.render import html, markdown
from tests.made_up import made_up, separated
from tests.stores import fill

METHODS = [{"method": ["mind", "miles", "set_kernel"]}]


def top(results):
    return " ".join(answer(Analysis(results, [results.main_metric])).top)


def tables(results):
    return {table.name: table for table in compose(results, figures=False).tables}


def table_of(path, bags=60, seed=0, prefix="b", **columns):
    """Bags of one instance, whose first feature tells the label a little."""
    features, labels = np.random.default_rng(seed).normal(size=(bags, 6)), np.arange(bags) % 2
    features[:, 0] += labels
    frame = pd.DataFrame(features).add_prefix("f")
    frame = frame.assign(
        **{"bag": [f"{prefix}{n}" for n in range(bags)], "label": labels} | columns
    )
    frame.to_csv(path, index=False)
    return frame


@pytest.mark.parametrize("baseline", ["mind", "miles", "set_kernel"])
def test_only_a_setting_that_beats_every_rival_is_recommended(baseline, tmp_path):
    def said(name, shifts):
        report = {"baseline": {"method": baseline}}
        return top(separated(tmp_path / name, METHODS, shifts, per_bag=0.5, report=report))

    alike = said("alike", lambda *_: 1)
    assert "No setting is shown to be the best: " in alike and "can't be told from" in alike
    assert "Use " not in alike and "would take" in alike
    two_good = said("two", lambda _, s: -1 if s.method == "mind" else 1.5)
    assert re.search(r"shown to beat mind \(.*but can't be told from (miles|set_kernel)", two_good)
    assert "Use " not in two_good
    assert "Use miles: it is shown" in said("one", lambda _, s: 4 * (s.method == "miles"))


@pytest.mark.parametrize(("shift", "is_named"), [(6, True), (0, False)])
def test_no_setting_is_recommended_while_a_rival_lacks_trials(shift, is_named, tmp_path):
    grids = [{"method": ["mind", "miles"]}, {"method": "set_kernel", "repeats": 2}]
    shifts = {"mind": 0, "miles": 3, "set_kernel": shift}
    said = top(separated(tmp_path, grids, lambda _, s: shifts[s.method], per_bag=0.5))
    assert "It is shown to beat mind" in said and "Use " not in said
    assert ("better mean: set_kernel" in said) == is_named


def test_the_interval_of_a_perfect_score_reaches_it_after_the_correction(tmp_path, monkeypatch):
    results = separated(tmp_path, [{"xi": [2, 3]}], lambda *_: 50, per_bag=1)
    monkeypatch.setattr(Analysis, "_correction", lambda *_: -0.01)
    (row,) = Analysis(results, [AUC]).leaders.itertuples()
    assert (row.corrected, row.corrected_high) == pytest.approx((0.99, 1))


def test_the_best_score_is_corrected_wherever_it_is_quoted(tmp_path, capsys):
    results = separated(tmp_path, [{"xi": list(range(2, 10))}], lambda *_: 0.5, per_bag=3)
    paper = tables(results)["paper"]
    (row,) = paper.data.dropna(subset="corrected").itertuples()
    assert row.test_auc_mean == paper.data["test_auc_mean"].max() > row.corrected + 0.01
    assert row.test_auc_low - row.corrected_low == pytest.approx(row.test_auc_mean - row.corrected)
    score = AUC.show(row.corrected)
    assert re.search(rf"an AUC of {score} \(.*?\), corrected for picking the best", top(results))
    assert re.fullmatch(rf"{score} \(.*\), best, corrected", paper.shown["digits"][row.Index])
    with collected() as notices:
        sweeps.fit("digits", tmp_path / "model", {"steps": 1}, sweep=tmp_path)
    assert f"AUC is {score}, corrected" in " ".join(notice.text for notice in notices)


def test_controls_are_in_no_average_and_the_top_has_five_sentences_at_most(tmp_path):
    grids = [
        {"method": ["discriminative", "hybrid_vae", "bag_trees"], "labelled_fraction": [0.5, 1.0]},
        {"method": "semi_supervised", "nu": [1e4, 1e15], "labelled_fraction": [0.5, 1.0]},
        {"method": "hdgm", "alpha": [0.5, 0.9999]},
        {"method": "hdgm", "alpha": 0.9, "name": "my control"},
        {"method": ["discriminative", "hdgm"], "network": "abmil"},
    ]

    def shift(_, s):
        uses_unlabelled = s.method == "semi_supervised" and s["labelled_fraction"] < 1
        return 1 + ((uses_unlabelled and s["nu"] == 1e4) or s.values.get("alpha") == 0.5)

    analysis = Analysis(separated(tmp_path, grids, shift), [AUC])
    means = analysis.summary["test_auc_mean"]
    terms = analysis.terms(AUC).set_index("method")
    for method in ("semi-supervised", "HDGM"):
        assert terms["twins"][method] == 1
        assert terms["difference"][method] == pytest.approx(means.max() - means.min())
    sentences, rest = answer(analysis)
    assert len(re.findall(r"\.(?: |$)", " ".join(sentences))) == 5 and rest
    assert "with 100% of the labels" in sentences[0]


def test_ranks_never_mix_shares_of_the_labels(tmp_path):
    def shift(_, settings):
        return (settings.method == "miles") + 2 * (settings["labelled_fraction"] < 1)

    grids = [{"method": ["mind", "miles"], "labelled_fraction": [0.5, 1.0]}]
    ranks = tables(separated(tmp_path, grids, shift, ["digits", "digits-3"]))["ranks"].data
    assert ranks["average_rank"].tolist() == [1, 2, 1, 2]
    assert ranks["labelled_fraction"].tolist() == [1, 1, 0.5, 0.5]
    leaders = next(sweeps.watch(tmp_path)).leaders
    assert {leader.setting for leader in leaders} == {"miles", "mind"}


def test_only_tested_bags_and_groups_are_counted(tmp_path):
    patients = np.arange(60) // 2
    folds = [str(patient // 2 % 2) if patient < 17 else "" for patient in patients]
    names = [f"Q{patient}" for patient in patients]
    table_of(tmp_path / "a.csv", label=patients % 2, patient=names, fold=folds)
    data = {"path": tmp_path / "a.csv", "split_column": "fold"}
    fill({"datasets": [data], "grid": [{"method": "bag_linear"}]}, tmp_path / "out")
    text = markdown(compose(sweeps.read_results(tmp_path / "out"), figures=False))
    assert "(34 tested bags in 17 groups)" in text
    assert "34 of the 60 bags were tested, and they form 17 groups" in text


def test_a_tiny_site_counts_by_its_bags(tmp_path):
    sites = ["north"] * 28 + ["south"] * 28 + list("wxyz")
    targets = np.random.default_rng(1).normal(size=60) * np.where(np.arange(60) < 56, 1, 0.01)
    table_of(tmp_path / "a.csv", label=targets, site=sites)
    data = {"path": tmp_path / "a.csv", "task": "regression", "leave_out": "site"}
    fill({"datasets": [data], "grid": [{"method": "bag_linear"}]}, tmp_path / "out")
    results = sweeps.read_results(tmp_path / "out")
    each = results.predictions(method="bag_linear")
    over_all = np.sqrt(np.mean((each["score"] - each["label"]) ** 2))
    assert over_all > 1.5 * results.trials["test_rmse"].mean()
    assert tables(results)["paper"].data["test_rmse_mean"][0] == pytest.approx(over_all)
    assert f"RMSE of {results.main_metric.show(over_all)} (" in printed(results)
    perfect = each.assign(score=each["label"])
    assert sweeps.compare(each, perfect).difference == pytest.approx(over_all)


def test_an_area_is_taken_within_uneven_splits_which_count_by_their_bags():
    labels, splits = np.arange(44) % 2, np.repeat([0, 1], [40, 4])
    known = pd.DataFrame({"bag": range(44), "label": labels, "split": splits})
    right_on_the_large = known.assign(score=np.where(splits, -labels, labels))
    compared = sweeps.compare(right_on_the_large, known.assign(score=0))
    assert (compared.score_a, compared.score_b) == pytest.approx((40 / 44, 0.5))


@pytest.mark.parametrize("tie", ["near copies", "ids", "none"])
def test_a_mean_over_data_sets_counts_a_shared_bag_once(tie, tmp_path):
    first = table_of(tmp_path / "a.csv", 100)
    second = table_of(tmp_path / "b.csv", 100, seed=1, prefix="b" if tie == "ids" else "other")
    if tie == "near copies":
        first.round(3).assign(bag=second["bag"]).to_csv(tmp_path / "b.csv", index=False)

    def odds_of(dataset, settings, seed, labels):
        return labels + np.random.default_rng(len(settings.method)).normal(size=len(labels))

    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    results = made_up(tmp_path / "out", [{"method": ["mind", "miles"]}], odds_of, paths, 20)
    analysis = Analysis(results, [AUC])
    alone, mean = (
        t.eval("high - low")[0] for t in (analysis.differences(AUC), analysis.overall(AUC))
    )
    assert mean / alone == pytest.approx(0.5**0.5 if tie == "none" else 1, abs=0.03)


def test_ids_that_would_chain_two_groupings_link_nothing(tmp_path):
    for seed, (name, offset) in enumerate([("a", 0), ("b", 1)]):
        groups = [f"site-{name}{(n + offset) // 2}" for n in range(60)]
        table_of(tmp_path / f"{name}.csv", seed=seed, group=groups)
    sets = [{"path": tmp_path / f"{name}.csv", "group_column": "group"} for name in "ab"]
    results = separated(tmp_path / "out", METHODS, lambda *_: 1, sets, repeats=30)
    numbers, unmatched = Analysis(results, [AUC]).shared
    assert unmatched == [("b", "a")] and not set(numbers["a"]) & set(numbers["b"])


def test_a_value_is_stated_only_for_the_settings_that_have_it(tmp_path):
    select = {"inner_folds": 2, "compare": False}
    grids = [
        {"name": "steady", "steps": 10, "learning_rate": 0.02},
        {"name": "searched", "steps": 10, "learning_rate": [0.0001, 0.005], "select": select},
    ]
    text = markdown(compose(separated(tmp_path, grids, lambda *_: 1), figures=False))
    shared = re.search("Wherever they apply, all have (.*)", text)[1]
    assert "steps=10" in shared and "learning_rate" not in shared
    assert "steady: D learning_rate=0.02." in text
    assert "from D learning_rate=0.0001; D learning_rate=0.005." in text


def test_a_plug_in_has_its_own_name_and_keeps_its_own_alpha():
    def stored(title, plugin, parameters=(), **named):
        defaults = {"labelled_fraction": 1.0, "alpha": 1.0}
        about = {"about": "", "version": 1, "defaults": defaults, "plugins": {plugin: ""}}
        return StoredSettings(named, MethodInfo(title=title, parameters=parameters, **about))

    every = [
        stored("D", "clam", method="discriminative", network="clam"),
        stored("HDGM", "clam", method="hdgm", network="clam", alpha=0.5),
        stored("ridge", "ridge", ("alpha",), method="ridge", alpha=1.0),
    ]
    names = name_all({setting.text: setting for setting in every})
    assert list(names.values()) == ["clam", "clam + HDGM α=0.5", "ridge alpha=1"]


def test_one_run_of_folds_is_told_what_two_would_give(tmp_path):
    splits = {"kind": "kfold", "folds": 10, "repeats": 1}
    for repeats, is_told in ((1, True), (2, False)):
        study = {"datasets": ["digits"], "splits": splits | {"repeats": repeats}, "grid": METHODS}
        with collected() as notices:
            resolve(load_study(study), {}, None)
        assert any("Set repeats = 2. With folds = 5" in n.text for n in notices) == is_told
    grids = [{"method": ["mind", "miles"]}]
    results = separated(tmp_path, grids, lambda *_: 1, per_bag=1, splits=splits)
    (row,) = Analysis(results, [AUC]).differences(AUC).itertuples()
    assert 1 / 6 <= (row.smallest_with_two / row.smallest) ** 2 + 1e-9 <= 1 / 2
    between = f"between {AUC.show(row.smallest_with_two)} and {AUC.show(row.smallest)} points"
    assert between in top(results)


def test_a_fixed_test_set_gets_both_claims_and_no_advice(tmp_path):
    results = separated(tmp_path, METHODS, lambda _, s: 5 * (s.method == "miles"), repeats=1)
    said = top(results)
    assert "These trained models differ: " in said and "is shown to beat mind" in said
    assert "Whether these methods differ can't be judged" in said and "Use " not in said


def test_an_external_set_judges_the_methods_more_widely_than_the_models(tmp_path):
    table_of(tmp_path / "ours.csv")
    table_of(tmp_path / "theirs.csv", seed=1, prefix="new")
    data = {"path": tmp_path / "ours.csv", "external": tmp_path / "theirs.csv"}
    study = {
        "description": "It has `one` word in backticks.",
        "datasets": [data],
        "splits": {"kind": "kfold", "folds": 3, "repeats": 1},
        "grid": [{"method": ["bag_linear", "mind"]}],
    }
    results = sweeps.read_results(fill(study, tmp_path / "out"))
    assert results.trained_ratio("theirs") == 2
    row = Analysis(results, [AUC]).differences(AUC).set_index("dataset").loc["theirs"]
    assert row.low < row.models_low < row.models_high < row.high
    assert re.search("external set theirs.*these trained models .* these methods", printed(results))
    a, b = (results.predictions(dataset="theirs", method=m) for m in ("mind", "bag_linear"))
    compared = sweeps.compare(a, b)
    assert (compared.claim, compared.methods.claim) == ("trained models", "methods")
    assert (compared.low, compared.methods.low) == pytest.approx((row.models_low, row.low))
    page = BeautifulSoup(html(compose(results, figures=False)), "html.parser")
    assert "It has one word in backticks." in [paragraph.text for paragraph in page("p")]
