"""Which stored trials are of data, splits or code that have changed since."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from hybrid.training.stored import PLUGIN_CHECKSUM, StoredSettings
from sweeps.store.manifest import Manifest
from sweeps.store.schema import stored_settings

_COLUMNS = ("dataset", "data_checksum", "split_scheme", "settings", "card")


def _parts(settings: StoredSettings) -> list[StoredSettings]:
    return [settings, *settings.stored_candidates]


def plugin_checksums(every: Iterable[StoredSettings]) -> Iterator[tuple[str, str]]:
    for part in (part for settings in every for part in _parts(settings)):
        if PLUGIN_CHECKSUM in part.named:
            yield from ((name, part[PLUGIN_CHECKSUM]) for name in part.card.plugins)


class Staleness:
    def __init__(self, manifest: Manifest) -> None:
        every = [cell.settings for cell in manifest.cells]
        self.names = set(manifest.datasets)
        self.schemes = {
            data["checksum"]: manifest.plan(name).scheme()
            for name, data in manifest.datasets.items()
        }
        self.checksums = dict(plugin_checksums(every))
        self.versions = {p.method: p.card.version for settings in every for p in _parts(settings)}
        self._of_code: dict[tuple[str, str | None], bool] = {}

    def changes(self, rows: pa.Table) -> list[str]:
        """For each row, what has changed since, or "" if nothing has."""
        return [self._change(**row) for row in rows.select(_present(rows)).to_pylist()]

    def _change(
        self,
        dataset: str,
        data_checksum: str,
        split_scheme: str,
        settings: str,
        card: str | None = None,
    ) -> str:
        if data_checksum not in self.schemes:
            return f"The data of {dataset} has changed" if dataset in self.names else ""
        schemes = {split_scheme, self.schemes[data_checksum]}
        # Another way of drawing splits is another experiment, and no correction.
        if len(schemes) > 1 and any(scheme.startswith("given") for scheme in schemes):
            return f"The splits of {dataset} have changed"
        if (settings, card) not in self._of_code:
            self._of_code[settings, card] = self._is_other_code(stored_settings(settings, card))
        return "A method's code has changed" if self._of_code[settings, card] else ""

    def _is_other_code(self, settings: StoredSettings) -> bool:
        versions = ((part.method, part.card.version) for part in _parts(settings))
        return any(self.versions.get(name, own) != own for name, own in versions) or any(
            self.checksums.get(name, own) != own for name, own in plugin_checksums([settings])
        )


def _present(rows: pa.Table) -> list[str]:
    return [name for name in _COLUMNS if name in rows.schema.names]
