import os
from pathlib import Path

import pytest
from hypothesis import settings

import hybrid
from hybrid.learners.plugins.catalogue import ENTRIES
from tests.plugins import write_plugin

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run in parallel processes


def pytest_collection_modifyitems(items):
    """Slow files go first, so that no process is left alone with one at the end."""
    slow = ("cluster", "faults", "slurm", "runner", "walkthroughs", "plugins", "settings", "slides")
    places = {f"test_{name}.py": place for place, name in enumerate(slow)}
    items.sort(key=lambda item: places.get(item.path.name, len(slow)))


def _folder(path, probe, reason):
    if not path or not (Path(path) / probe).exists():
        pytest.skip(reason)
    return Path(path).absolute()


@pytest.fixture(scope="session")
def data_dir():
    reason = "the benchmark sets are absent: point HYBRID_MIL_DATA at a folder that has them"
    return _folder(os.environ.get("HYBRID_MIL_DATA"), "Musk1", reason)


@pytest.fixture(scope="session")
def formats_dir(data_dir):
    reason = "Musk1's other formats are absent: they belong in `formats`, beside HYBRID_MIL_DATA"
    return _folder(data_dir.parent / "formats", "clean1.data", reason)


@pytest.fixture
def plugins(tmp_path):
    """Loads plug-ins from files or from source text, and forgets them after the test."""

    def load(*sources):
        paths = [
            source if isinstance(source, Path) else write_plugin(tmp_path / f"plugin{n}.py", source)
            for n, source in enumerate(sources)
        ]
        return hybrid.load_plugins(*paths)

    yield load
    ENTRIES.clear()


@pytest.fixture
def on_disk(tmp_path, monkeypatch):
    """Any folder is read on demand."""
    monkeypatch.setenv("HYBRID_MIL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("hybrid.samples.limits.RESIDENT_VALUES", 0)


@pytest.fixture
def in_pieces(on_disk, monkeypatch):
    """So is a bag of over 1,100 values, 500 at a time."""
    monkeypatch.setattr("hybrid.samples.limits.LONG_VALUES", 1100)
    monkeypatch.setattr("hybrid.samples.files.leaf.PART_VALUES", 500)
