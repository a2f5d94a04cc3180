"""The kinds of object that a model file may hold. Their names and fields are part of the format."""

import dataclasses
from typing import Any, ClassVar, Self

KINDS: dict[str, type["Storable"]] = {}


class Storable:
    """A dataclass of arrays, plain values and other storables: `class A(Storable, kind="a")`."""

    stored_as: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind:
            cls.stored_as, KINDS[kind] = kind, cls

    def stored_fields(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self)}  # type: ignore[arg-type]

    @classmethod
    def restore(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields)

    def is_sound(self) -> bool:
        """Whether training could have given these fields. Asked of files with no checksum."""
        return True
