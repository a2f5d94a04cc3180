"""A report as a list of blocks, which each format renders in its own way. All text is plain."""

from dataclasses import dataclass, field

import pandas as pd


@dataclass(frozen=True)
class Heading:
    text: str
    folded: bool = False  # on a page, with all that follows it up to the next heading


@dataclass(frozen=True)
class Text:
    text: str
    style: str = ""  # "", "lead", "warning" or "code"


@dataclass(frozen=True)
class Bullets:
    lines: list[str]


@dataclass(frozen=True)
class Link:
    text: str
    path: str  # of our own making


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    caption: str
    shown: pd.DataFrame  # text, for people
    data: pd.DataFrame | None = None  # numbers, for the CSV; the default is `shown`
    folded: bool = False
    marks: pd.DataFrame | None = None  # for LaTeX: "best", "tied" or "" for each cell of `shown`


@dataclass(frozen=True)
class Picture:
    name: str
    description: str
    png: bytes
    pdf: bytes


@dataclass(frozen=True)
class Gallery:
    caption: str
    pictures: list[Picture]


Block = Heading | Text | Bullets | Link | Table | Gallery


@dataclass(frozen=True)
class Document:
    title: str
    blocks: list[Block] = field(default_factory=list)
    parts: dict[str, "Document"] = field(default_factory=dict)  # by their subfolders
    files: dict[str, bytes] = field(default_factory=dict)  # that go with it as they are
    cautions: list[str] = field(default_factory=list)  # under each table that leaves it for a paper

    @property
    def tables(self) -> list[Table]:
        return [block for block in self.blocks if isinstance(block, Table)]

    @property
    def pictures(self) -> list[Picture]:
        return [p for block in self.blocks if isinstance(block, Gallery) for p in block.pictures]
