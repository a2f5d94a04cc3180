"""Each instance's score and attention, bag by bag, and the file that holds them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from hybrid.estimators import BagEstimator
from hybrid.reading.coordinates import Coordinates
from hybrid.reading.dataset import Dataset
from hybrid.reading.source import FILE_COLUMN
from hybrid.samples.bags import counted
from hybrid.storage.atomic import PARTIAL, writing
from hybrid.types import Array
from sweeps.apply.explanation.colours import ScoreScale
from sweeps.apply.explanation.places import Place, Places
from sweeps.apply.prediction import with_own_columns
from sweeps.apply.readouts import read_out

_WRITTEN_ROWS = 200_000


@dataclass(frozen=True)
class Slide:
    name: str
    instances: pd.DataFrame
    coordinates: Coordinates | None


@dataclass(frozen=True)
class Explained:
    name: str
    logits: Array  # [output]
    prediction: str  # in words
    scale: ScoreScale
    instances: pd.DataFrame
    own_columns: list[str]  # those of `instances` that are the user's
    slides: list[Slide]


def explained_bags(
    estimator: BagEstimator, data: Dataset, places: Places, withheld: Array
) -> Iterator[Explained]:
    """`withheld` says of each bag why it gets no prediction, if it gets none."""
    model, number = estimator.model_, 0
    reading = read_out(estimator)
    for part in counted(data.bags.parts(), len(data.bags), "Explaining"):
        alone, attention = model.part_instance_logits(part), model.attention(part)
        for logits, start, size in zip(model.logits(part), part.offsets, part.sizes, strict=False):
            rows = slice(start, start + size)
            own_columns = places.columns_of(number)
            prediction = reading.in_words(logits)
            columns = {"bag": pd.array([data.bag_ids[number]] * size, "string")}
            scores = reading.instance_columns(logits, alone[rows])
            scores |= {} if attention is None else {"attention": attention[rows]}
            if withheld[number]:
                prediction = f"no prediction, as {withheld[number]}"
                scores = {name: np.full_like(own, np.nan) for name, own in scores.items()}
            columns |= {"row": np.arange(size), **scores}
            found = places.of(number)
            columns |= _place_columns(found, size, several=data.files is not None)
            shown = [name for name in own_columns if not _is_used(name, columns)]
            table = with_own_columns(pd.DataFrame(columns), own_columns[shown])
            drawn = [] if withheld[number] else [place for place in found if len(place.rows)]
            yield Explained(
                data.bag_ids[number],
                logits,
                prediction,
                ScoreScale(reading.favoured(logits), reading.neutral, reading.spread),
                table,
                list(table.columns[len(columns) :]),
                [Slide(p.name, table.iloc[p.rows], p.coordinates) for p in drawn],
            )
            number += 1


def _place_columns(places: list[Place], size: int, several: bool) -> dict[str, Array]:
    columns: dict[str, Array] = {}
    if several:
        columns = {FILE_COLUMN: np.empty(size, object), "file_row": np.zeros(size, int)}
        for place in places:
            columns[FILE_COLUMN][place.rows] = place.name
            columns["file_row"][place.rows] = np.arange(len(place.rows))
    for place in places:
        if place.coordinates:
            for axis, values in zip("xy", place.coordinates.corners.T, strict=True):
                columns.setdefault(axis, np.full(size, np.nan))[place.rows] = values
    return columns


def _is_used(name: str, columns: dict[str, Array]) -> bool:
    return name.lower() in {"x", "y", FILE_COLUMN} & columns.keys()


class InstanceFile:
    """Written as the bags go by, in pieces that lie beside it until it is whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.waiting: list[pd.DataFrame] = []
        self.rows = 0
        self.pieces: list[Path] = []

    def add(self, instances: pd.DataFrame) -> None:
        self.waiting.append(instances)
        self.rows += len(instances)
        if self.rows >= _WRITTEN_ROWS:
            self._flush()

    def _flush(self) -> None:
        filled = [frame for frame in self.waiting if len(frame)]
        if filled:
            self.pieces.append(self.path.with_suffix(f".{len(self.pieces)}{PARTIAL}"))
            with writing(self.path):
                pd.concat(filled).to_parquet(self.pieces[-1], index=False)
        self.waiting, self.rows = [], 0

    def finish(self) -> None:
        """Only now are all columns known, as some bags may have coordinates and others none."""
        self._flush()
        schema = pa.unify_schemas([pq.read_schema(p).remove_metadata() for p in self.pieces])
        with writing(self.path), pq.ParquetWriter(self.path, schema, compression="zstd") as writer:
            for piece in self.pieces:
                writer.write_table(pq.read_table(piece, schema=schema))
