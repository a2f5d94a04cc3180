"""Which stored trials are of data, splits or code that have changed since."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from hybrid.training.stored import PLUGIN_CHECKSUM, TERM, TERM_CHECKSUM, StoredSettings
from sweeps.store.manifest import Manifest
from sweeps.store.schema import FIXED, conformed, stored_settings

_COLUMNS = pa.schema(
    {name: FIXED[name] for name in ("dataset", "data_checksum", "split_scheme", "settings", "card")}
)


def plugin_checksums(every: Iterable[StoredSettings]) -> Iterator[tuple[str, str]]:
    """Yield the name and the checksum of each plug-in that these settings use."""
    for settings in _with_candidates(every):
        for name in () if settings.info.candidates else settings.info.plugins:
            is_term = name == settings.named.get(TERM) and TERM_CHECKSUM in settings.named
            yield name, settings[TERM_CHECKSUM if is_term else PLUGIN_CHECKSUM]


class Staleness:
    """Compares stored rows with the data, the splits and the code of a study."""

    def __init__(self, manifest: Manifest) -> None:
        every = [cell.settings for cell in manifest.cells]
        self.datasets = set(manifest.datasets)
        self.schemes = {
            data["checksum"]: manifest.plan(name).scheme()
            for name, data in manifest.datasets.items()
        }
        self.code = dict(_code_of(every))
        self._is_other_code: dict[tuple[str, str | None], bool] = {}

    def changes(self, rows: pa.Table) -> list[str]:
        """Say for each row what has changed since it was stored, or "" if nothing has."""
        return [self._change(*row.values()) for row in conformed(rows, _COLUMNS).to_pylist()]

    def _change(
        self, dataset: str, data_checksum: str, split_scheme: str, settings: str, info: str | None
    ) -> str:
        if data_checksum not in self.schemes:
            return f"The data of {dataset} has changed" if dataset in self.datasets else ""
        schemes = {split_scheme, self.schemes[data_checksum]}
        # Another way of drawing splits is another experiment, and no correction.
        if len(schemes) > 1 and any(scheme.startswith("given") for scheme in schemes):
            return f"The splits of {dataset} have changed"
        if (settings, info) not in self._is_other_code:
            code = _code_of([stored_settings(settings, info)])
            differs = any(self.code.get(part, version) != version for part, version in code)
            self._is_other_code[settings, info] = differs
        return "A method's code has changed" if self._is_other_code[settings, info] else ""


def _code_of(every: list[StoredSettings]) -> Iterator[tuple[tuple[str, str], int | str]]:
    """Yield each method in use with its version, and each plug-in with its checksum."""
    for settings in _with_candidates(every):
        yield ("method", settings.method), settings.info.version
    for name, checksum in plugin_checksums(every):
        yield ("plug-in", name), checksum


def _with_candidates(every: Iterable[StoredSettings]) -> Iterator[StoredSettings]:
    for settings in every:
        yield settings
        yield from settings.stored_candidates
