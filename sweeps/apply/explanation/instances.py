"""Each instance's score and attention, bag by bag, and the file that holds them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from hybrid.reading.coordinates import Coordinates
from hybrid.reading.dataset import Dataset
from hybrid.reading.places import Place, Places
from hybrid.reading.source import FILE_COLUMN
from hybrid.samples.bags import counted
from hybrid.storage.atomic import PARTIAL, writing
from hybrid.tasks.presentation import Evidence, ReadOut
from hybrid.trained import TrainedModel
from hybrid.types import Array
from sweeps.apply.prediction import with_user_columns

_WRITTEN_ROWS = 200_000


@dataclass(frozen=True)
class Slide:
    name: str
    instances: pd.DataFrame
    coordinates: Coordinates | None


@dataclass(frozen=True)
class Explained:
    name: str
    outputs: Array  # [output]
    prediction: str  # in words
    read_out: ReadOut
    evidence: list[Evidence]  # for the prediction, if there is one
    instances: pd.DataFrame
    user_columns: list[str]  # those of `instances` that came with the data
    slides: list[Slide]

    def strength(self, evidence: Evidence) -> Array:
        """Weigh what speaks for the claim by its attention. Being ignored is no evidence for it."""
        if "attention" not in self.instances:
            return evidence.strength
        weighed = evidence.strength * self.instances["attention"].to_numpy()
        return np.where(evidence.strength > 0, weighed, evidence.strength)


def explained_bags(
    estimator: TrainedModel, data: Dataset, places: Places, every_output: Array, withheld: Array
) -> Iterator[Explained]:
    """Each bag with its instances' scores. `withheld` says why a bag gets none, if it does."""
    words = estimator.read_out
    for bag, (alone, attention) in enumerate(_outputs_by_bag(estimator, data)):
        outputs, size, slides = every_output[bag], len(alone), places.of(bag)
        prediction, scores = (
            in_words(words, outputs, withheld[bag]),
            words.instance_columns(outputs, alone),
        )
        if attention is not None:
            scores["attention"] = attention
        evidence = words.evidence(outputs, alone) if size else []
        drawn = [place for place in slides if len(place.rows)]
        if withheld[bag]:
            evidence, drawn = [], []
            scores = {name: np.full_like(values, np.nan) for name, values in scores.items()}
        columns = {
            "bag": pd.array([data.bag_ids[bag]] * size, "string"),
            "row": np.arange(size),
            **scores,
            **_place_columns(slides, size, several=data.files is not None),
        }
        used, given = {"x", "y", FILE_COLUMN} & columns.keys(), places.columns_of(bag)
        unused = [name for name in given if name.lower() not in used]
        table = with_user_columns(pd.DataFrame(columns), given[unused])
        yield Explained(
            data.bag_ids[bag],
            outputs,
            prediction,
            words,
            evidence,
            table,
            list(table.columns[len(columns) :]),
            [Slide(place.name, table.iloc[place.rows], place.coordinates) for place in drawn],
        )


def in_words(read_out: ReadOut, outputs: Array, withheld: str) -> str:
    return f"no prediction, as {withheld}" if withheld else read_out.in_words(outputs)


def _outputs_by_bag(estimator: TrainedModel, data: Dataset) -> Iterator[tuple[Array, Array | None]]:
    """For each bag, the outputs of each of its instances alone, and any attention."""
    model, bags = estimator.of_instances(data.samples)
    for part in counted(bags.parts(), len(bags), "Explaining"):
        alone, attention = model.part_instance_logits(part), model.attention(part)
        for start, size in zip(part.offsets, part.sizes, strict=False):
            rows = slice(start, start + size)
            yield alone[rows], None if attention is None else attention[rows]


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


def _is_nullable(dtype: Any) -> bool:
    """Whether these are whole numbers or truth values with gaps, which pandas reads as others."""
    return dtype.kind in "iub" and not isinstance(dtype, np.dtype)


class InstanceFile:
    """The table of instances, written as the bags go by, in pieces that lie beside its path."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.waiting: list[pd.DataFrame] = []
        self.rows = 0
        self.pieces: list[Path] = []
        self.with_gaps = pd.DataFrame()  # no rows, but the columns that pandas must be told of

    def add(self, instances: pd.DataFrame) -> None:
        self.waiting.append(instances)
        self.rows += len(instances)
        if self.rows >= _WRITTEN_ROWS:
            self._flush()

    def _flush(self) -> None:
        filled = [frame for frame in self.waiting if len(frame)]
        if filled:
            self.pieces.append(self.path.with_suffix(f".{len(self.pieces)}{PARTIAL}"))
            piece = pd.concat(filled)
            self.with_gaps = piece.loc[:, piece.dtypes.map(_is_nullable)].head(0)
            with writing(self.path):
                piece.to_parquet(self.pieces[-1], index=False)
        self.waiting, self.rows = [], 0

    def finish(self) -> None:
        """Join the pieces. Their columns may differ, as only some bags may have coordinates."""
        self._flush()
        schemas = list(map(pq.read_schema, self.pieces))
        for_pandas = pa.Schema.from_pandas(self.with_gaps, preserve_index=False).metadata
        schema = pa.unify_schemas(schemas, promote_options="permissive").with_metadata(for_pandas)
        with writing(self.path), pq.ParquetWriter(self.path, schema, compression="zstd") as writer:
            for piece in self.pieces:
                writer.write_table(pq.read_table(piece, schema=schema))
