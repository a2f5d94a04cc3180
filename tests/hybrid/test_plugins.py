"""Where plug-ins come from, and what their checksum covers."""

import importlib
import linecache
import os
import subprocess
import sys

import pytest

import hybrid
from hybrid import InputError
from hybrid.learners import registry
from hybrid.learners.plugins import catalogue
from tests.plugins import HEAD, module, write_plugin

MEAN = module("pooling", "mean(x, mask)")


def checksum():
    catalogue.refresh()
    return registry.resolve({"pooling": "mine"})["plugin_checksum"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (module("pooling", "x", name="mean"), "'mean' is taken by a built-in"),
        ("hybrid.register_estimator('hdgm')(dict)", "'hdgm' is taken by a built-in"),
        (MEAN + MEAN.replace("Mine", "Other"), "'mine' is taken by another pooling"),
        (
            module("network", "x", parameters="device='cpu'"),
            "parameter 'device', but that name is taken",
        ),
        ("@hybrid.register_pooling\nclass A: pass", "needs a name"),
        ("hybrid.register_network('a')(lambda features: 1)", "are features and outputs"),
        ("x = 1", "registers no plug-in"),
        ("x = (", "raised SyntaxError"),
        (module("pooling", "x", "import plugin0"), "Move the import to the top"),
    ],
)
def test_a_bad_file_is_refused(source, message, plugins):
    with pytest.raises(InputError, match=message):
        plugins(source)


def test_a_late_import_is_refused_also_where_no_name_leads_to_it(tmp_path, plugins):
    (tmp_path / "late.py").write_text("")
    (tmp_path / "parts.py").write_text("def by_max(x):\n    import late")
    with pytest.raises(InputError, match="by_max imports 'late' inside a function"):
        plugins("import parts" + module("pooling", "getattr(parts, 'by_' + self.rule)(x)"))


def test_two_files_cannot_share_a_name_but_a_later_study_may(plugins):
    with pytest.raises(InputError, match=r"taken by another pooling, in .*plugin0\.py"):
        plugins(MEAN, MEAN)
    assert plugins(MEAN)[0].checksum != plugins(MEAN + "# edited")[0].checksum


def test_a_parameter_may_not_hide_a_setting_that_the_method_reads(plugins):
    plugins(module("network", "x", parameters="hidden=3"))
    assert registry.resolve({"network": "mine"})["hidden"] == 3
    with pytest.raises(
        InputError, match="'hidden', but that name is taken by a setting of hybrid_vae"
    ):
        registry.resolve({"network": "mine", "method": "hybrid_vae"})


def test_the_checksum_covers_neighbours_but_neither_the_path_nor_the_process(tmp_path, plugins):
    checksums = []
    for folder, factor in (("a", 1), ("b", 1), ("b", 2)):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "helpers.py").write_text(
            f"FACTOR = {factor}\nWORDS = {{'a', 'b', 'c'}}"
        )
        source = "from helpers import *" + module("pooling", "FACTOR * len(WORDS) * torch.ones(2)")
        checksums += [plugins(write_plugin(tmp_path / folder / "mine.py", source))[0].checksum]
    assert checksums[0] == checksums[1] != checksums[2]
    code = "import hybrid; print(hybrid.load_plugins('b/mine.py')[0].checksum)"
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
        == checksums[2:]
    )


def test_the_checksum_sees_a_value_whose_name_is_made_up(tmp_path, plugins, monkeypatch):
    (tmp_path / "knobs.py").write_text("import os\nweight = float(os.environ['KNOB'])")
    source = "import knobs" + module("pooling", "getattr(knobs, 'WEIGHT'.lower()) * x.sum(1)")
    checksums = []
    for value in "112":
        monkeypatch.setenv("KNOB", value)
        checksums.append(plugins(write_plugin(tmp_path / "mine.py", source))[0].checksum)
    assert checksums[0] == checksums[1] != checksums[2]


def test_the_checksum_sees_into_torchscript_and_past_what_is_not_used(tmp_path, plugins):
    checksums = []
    for folder, reduction in (("a", "mean"), ("b", "mean"), ("b", "sum")):
        (tmp_path / folder).mkdir(exist_ok=True)
        scripted = f"@torch.jit.script\ndef pool(x):\n    return x.{reduction}(1)\n"
        write_plugin(tmp_path / folder / "tools.py", f"RNG = np.random.default_rng()\n{scripted}")
        source = "import tools, pathlib\nHERE = pathlib.Path(__file__).parent"
        source += module("pooling", "HERE and tools.pool(x)")
        checksums += [plugins(write_plugin(tmp_path / folder / "mine.py", source))[0].checksum]
        linecache.clearcache()
    assert checksums[0] == checksums[1] != checksums[2]


def test_a_notebook_s_checksum_follows_every_cell_that_the_plug_in_uses(plugins, monkeypatch):
    notebook = type(sys)("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    cell = HEAD + "SCALE = torch.ones(1)\n" + module("pooling", "SCALE * mean(x, mask)")

    def after(source):
        exec(source, vars(notebook))
        return checksum()

    first = after(cell)
    assert after("unrelated = 1") == after("\n\n" + cell) == first
    edits = [
        "SCALE = 2 * SCALE",
        "def mean(x, mask): return x[:, 0]",
        cell.replace("SCALE *", "SCALE +"),
    ]
    assert len({first, *map(after, edits)}) == 4


NOTEBOOK = """
import dataclasses, enum, functools, threading
LOCK, WORDS = threading.Lock(), {"a", "b", "c"}

class Side(enum.Enum):
    LEFT = 11

@dataclasses.dataclass
class Shape:
    depth: int = 12

    @property
    def width(self):
        return 13

    @functools.cached_property
    def height(self):
        return 14

@functools.cache
def cached():
    return 15

@functools.singledispatch
def dispatched(value):
    return 0

@dispatched.register(int)
def _(value):
    return 16

@torch.no_grad()
def frozen(x, by=17):
    return [x * by * 18 for _ in WORDS]

def scaling(factor):
    return lambda x: factor * x

scaled, ENCODER = scaling(19), nn.Linear(1, 1, bias=False)
nn.init.constant_(ENCODER.weight, 20)
raised, TABLE = functools.partial(pow, exp=21), np.full(3, 22)
USED = [LOCK, Side, Shape(), cached, dispatched, frozen, scaled, ENCODER, raised, TABLE]
""" + module("pooling", "USED")


def test_every_constant_that_a_notebook_s_plug_in_reaches_counts_and_using_it_does_not(
    plugins, monkeypatch
):
    def run(source):
        monkeypatch.setitem(sys.modules, "__main__", notebook := type(sys)("__main__"))
        exec(HEAD + source, vars(notebook))
        return checksum()

    first = run(NOTEBOOK)
    assert (
        run(NOTEBOOK + "cached(), dispatched(1), frozen(1), __import__('copy').copy(Shape())")
        == first
    )
    edited = [run(NOTEBOOK.replace(str(constant), "99")) for constant in range(11, 23)]
    assert len({first, *edited}) == 13


def test_a_script_s_checksum_holds_across_processes_and_a_wider_study(tmp_path):
    def run(folder, study):
        (tmp_path / folder).mkdir()
        script = f"{study}\n{NOTEBOOK}\nfrom hybrid.learners.plugins import catalogue\n"
        script += "print(catalogue.find('pooling', 'mine').checksum)"
        write_plugin(tmp_path / folder / "script.py", script)
        return subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path / folder)

    assert run("a", "layer = [1]") == run("b", "import numpy.polynomial\n\nlayer = [1, 2]")


def test_a_value_that_a_helper_reads_from_a_file_counts(tmp_path, plugins):
    (tmp_path / "config.py").write_text(
        "import pathlib\nFACTOR = int(pathlib.Path(__file__).with_name('factor').read_text())"
    )
    checksums = []
    for factor in "121":
        (tmp_path / "factor").write_text(factor)
        checksums += [plugins("import config" + module("pooling", "config.FACTOR"))[0].checksum]
    assert checksums[0] == checksums[2] != checksums[1]


def test_a_helper_that_is_edited_but_not_reloaded_is_neither_the_old_nor_the_new_code(
    tmp_path, plugins, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setitem(sys.modules, "__main__", notebook := type(sys)("__main__"))
    (helper := tmp_path / "edited_helper.py").write_text("def pool(x): return x.sum(1)")
    exec(f"{HEAD}import edited_helper" + module("pooling", "edited_helper.pool(x)"), vars(notebook))
    old = checksum()
    helper.write_text("def pool(x): return x.mean(1)")
    mixed = checksum()
    importlib.reload(notebook.edited_helper)
    assert len({old, mixed, checksum()}) == 3
    del sys.modules["edited_helper"]


def test_a_file_has_one_checksum_whether_it_is_imported_or_loaded(tmp_path, plugins, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    path = write_plugin(tmp_path / "imported_plugin.py", MEAN)
    importlib.import_module(path.stem)
    imported = checksum()
    del sys.modules[path.stem]
    assert plugins(path)[0].checksum == imported


def test_an_installed_package_is_found_by_its_entry_point(tmp_path):
    packages = tmp_path / "site-packages"
    (info := packages / "lab-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: lab\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[{catalogue.ENTRY_POINTS}]\nlab = lab_methods\n")
    write_plugin(packages / "lab_methods.py", MEAN)
    code = "import hybrid; m = hybrid.BagClassifier(pooling='mine', steps=300, learning_rate=0.1)\n"
    code += (
        "print(*m.fit([[[0.]], [[1.]]], 'ab').predict([[[1.]]]), *m.model_.settings.plugin.modules)"
    )
    environment = os.environ | {"PYTHONPATH": str(packages)}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
        == "b lab_methods\n"
    )


def test_an_unknown_name_says_how_to_load_it():
    with pytest.raises(InputError, match=r"not 'top_q'.*`plugins`"):
        hybrid.BagClassifier(pooling="top_q").fit([[[0.0]], [[1.0]]], [0, 1])
