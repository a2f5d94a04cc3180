import pytest

from hybrid import InputError
from hybrid.networks.options import NetworkOptions
from hybrid.notices import collected
from sweeps.cli import main
from sweeps.execute.ray.executor import resources_for
from sweeps.plan.packs import plan_packs
from sweeps.plan.study import built_in_studies, load_study
from sweeps.plan.trials import resolve
from tests.catalogue import long_frame
from tests.stores import small_study


def settings_of(**grid):
    return [cell.settings for cell in load_study({"datasets": ["digits"], "grid": [grid]}).cells]


def notices_of(study):
    with collected() as notices:
        load_study(study)
    return [notice.text for notice in notices]


def manifest_of(study):
    return resolve(load_study(study), {}, None).manifest


def test_built_in_studies_have_their_stated_sizes():
    studies = {name: load_study(name) for name in built_in_studies()}
    trials = {name: sum(cell.repeats for cell in study.cells) for name, study in studies.items()}
    assert [trials[n] for n in ("thesis", "thesis-hdgm", "thesis-auc")] == [20_000, 19_600, 1600]
    assert (
        set(studies["thesis-auc"].cells)
        < set(studies["thesis-hdgm"].cells)
        < set(studies["thesis"].cells)
    )


def test_equal_models_are_one_trial():
    study = small_study(2, alpha=[1, 1.0, 0.5])
    study["grid"] += [
        {"method": "discriminative", "steps": 40, "xi": 10, "repeats": 3},
        {"steps": 40, "alpha": 0.5},
    ]
    assert len(manifest_of(study).trials) == 3 + 2


def test_a_changed_default_changes_the_ids(monkeypatch):
    before = manifest_of(small_study(2)).trials
    monkeypatch.setitem(NetworkOptions.defaults(), "activation", "relu")
    assert not {one.id for one in before} & {one.id for one in manifest_of(small_study(2)).trials}
    assert manifest_of(small_study(2, activation="tanh")).trials == before


@pytest.mark.parametrize("sampler", ["halton", "random"])
def test_ranges_are_sampled_within_bounds_and_more_samples_only_add(sampler):
    grid = {
        "learning_rate": {"low": 1e-4, "high": 1, "log": True},
        "xi": {"low": 2, "high": 4},
        "sampler": sampler,
    }
    few, many = settings_of(**grid, samples=10), settings_of(**grid, samples=200)
    assert many[:10] == few and {one["xi"] for one in many} == {2, 3, 4}
    assert sum(one["learning_rate"] < 0.01 for one in many) == pytest.approx(
        100, abs=3 if sampler == "halton" else 20
    )


def test_a_key_that_the_others_leave_idle_gets_a_word():
    def notices(**grid):
        return notices_of({"datasets": ["digits"], "grid": [grid]})

    assert "patience has no effect without validation_fraction" in notices(patience=[5, 9])[0]
    assert "without the pooling logsumexp or pnorm" in notices(pool_power=2)[0]
    assert not notices(patience=[5, 9], validation_fraction=[0, 0.2])


def test_select_adds_a_nested_trial_beside_or_instead_of_its_candidates():
    nested, *alone = settings_of(xi=[2, 4], select=True)
    assert nested.method == "nested" and list(nested.candidates) == alone and len(alone) == 2
    assert [one["halving"] for one in settings_of(xi=[2, 4], select={"halving": 2})] == [2]


def test_packs_cover_each_trial_once_longest_first_and_survive_a_resume():
    manifest = manifest_of(small_study(40, xi=[1, 10, 50], steps=1000))
    packs = plan_packs(manifest, manifest.cells, set())
    assert sorted(t for pack in packs for t in pack.trials) == sorted(manifest.trials)
    assert len(packs) > 30 and [p.seconds for p in packs] == sorted(
        (p.seconds for p in packs), reverse=True
    )
    assert (
        plan_packs(manifest, manifest.cells, {t.id for pack in packs[::2] for t in pack.trials})
        == packs[1::2]
    )


def test_a_pack_asks_for_memory_that_grows_with_its_data_and_for_a_gpu_when_told():
    manifest = manifest_of(small_study(1))
    small = resources_for(plan_packs(manifest, manifest.cells, set()))
    manifest.datasets["digits"]["instances"] = 10**7
    large = resources_for(plan_packs(manifest, manifest.cells, set(), gpu=True))
    assert small.keys() == {"CPU", "memory"} and small["memory"] < 2**30
    assert large["GPU"] == 1 and large["memory"] > 3 * 10**7 * 64 * 4


HEAD = 'datasets = ["digits"]\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "[[grid]]\nalpah = 1", "unknown key 'alpah'. Did you mean 'alpha'?"),
        (
            HEAD + "[[grid]]\nalpha = [0.5, 1.5]",
            "[[grid]] 1: alpha must be a number from 0 to 1, not 1.5",
        ),
        (HEAD + "[[grid]]\nalpha = nan", "alpha must be"),
        (HEAD + "[[grid]]\nxi = true", "xi must be a whole number"),
        (HEAD + "[[grid]]\nxi = []", "xi is an empty list"),
        (
            HEAD + "[[grid]]\nmethod = 'svm'",
            "method must be one of abmil, auto2, bag_linear, bag_trees, clam",
        ),
        (HEAD + "[[grid]]\nnu = 3", "nu has no effect on auto2"),
        (HEAD + "[[grid]]\nxi = {low = 0, high = 3}", "xi must be"),
        (HEAD + "[[grid]]\npooling = {low = 0, high = 3}", "can't be a range"),
        (HEAD + "[[grid]]\ndatasets = ['fox']", "'fox' is not in the study's"),
        (HEAD + "[[grid]]\n[splits]\nfolds = 5", 'Add kind = "kfold"'),
        (HEAD + "[[grid]]\n[splits]\nrepeat = 5", "[splits]: unknown key 'repeat'"),
        (
            HEAD + "[[grid]]\n[splits]\nkind = 'kfold'\nfolds = 150",
            "too few labelled bags for 150 folds",
        ),
        (HEAD + "[[grid]]\n[splits]\nrepeats = 1000000\ninits = 9", "the limit is 2,000,000"),
        (
            HEAD
            + "[[grid]]\n"
            + "".join(f"{k} = {list(range(1, 99))}\n" for k in ("xi", "steps", "ensemble")),
            "the limit is 250,000",
        ),
        (HEAD + "[[grid]]\n[report]\nbaseline = {xi = 3}", "baseline matches no setting"),
        (HEAD, "grid is missing"),
        (HEAD + "[[grid]", "not valid TOML"),
        ('datasets = ["musk"]\n[[grid]]', "Did you mean 'musk"),
        ('datasets = ["a/x.csv", "b/x.csv"]\n[[grid]]', "two data sets are called 'x'"),
        ('datasets = ["digits", "digits-9"]\n[[grid]]', "hold the same bags"),
    ],
)
def test_a_bad_study_is_refused_before_anything_is_written(text, message, tmp_path, capsys):
    (tmp_path / "s.toml").write_text(text)
    assert main(["run", str(tmp_path / "s.toml"), "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_an_unknown_study_lists_the_known_ones():
    with pytest.raises(InputError, match="Did you mean 'quickstart'"):
        load_study("quikstart")


@pytest.mark.parametrize(
    "value", ["[" * 3000 + "]" * 3000, "{a=" * 3000 + "1" + "}" * 3000], ids=len
)
def test_a_study_nested_3000_deep_gets_a_message(value, tmp_path, capsys):
    (path := tmp_path / "study.toml").write_text(f'datasets = ["digits"]\n[[grid]]\nxi = {value}')
    assert main(["run", str(path), "--out", str(tmp_path / "out")]) == 2
    assert "nested too deeply" in capsys.readouterr().err


@pytest.mark.parametrize(("kind", "idle"), [("kfold", "test_fraction"), ("holdout", "folds")])
def test_a_key_of_the_other_kind_of_splits_gets_a_notice(kind, idle):
    splits = {"kind": kind, "test_fraction": 0.3, "folds": 5}
    notices = notices_of({"datasets": ["digits"], "splits": splits, "grid": [{}]})
    assert notices == [f"[splits]: {idle} has no effect on {kind}."]


def test_data_sets_that_share_bags_are_linked(tmp_path):
    frame = long_frame()
    first_ten = frame["bag"].isin(frame["bag"].unique()[:10])
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.assign(f1=frame["f1"] + ~first_ten).to_csv(tmp_path / "b.csv", index=False)
    datasets = manifest_of(
        {"datasets": [tmp_path / "a.csv", tmp_path / "b.csv"], "grid": [{}]}
    ).datasets
    assert "bags, 10 are also in a." in datasets["b"]["warnings"][-1]
    assert datasets["b"]["shared"][0] == {"with": "a", "by": "content", "bags": [[*range(10)]] * 2}
    assert datasets["a"]["shared"] == [] and "also in" not in str(datasets["b"]["cautions"])
