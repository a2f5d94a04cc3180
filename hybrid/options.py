"""A base for groups of options that users write, whose errors name the key and what is allowed."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from hybrid.errors import InputError, suggestion

Value = bool | int | float | str | None


class Options(BaseModel):
    """A field's description completes "KEY must be ...". Its title, if any, is for the manual."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate the values, or raise an InputError about the first wrong one."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            problem = error.errors()[0]
        if not problem["loc"]:
            raise InputError(str(problem["ctx"]["error"]))
        key = str(problem["loc"][0])
        if key not in cls.model_fields:
            raise unknown_key(key, cls.model_fields)
        allowed = cls.model_fields[key].description
        if key not in values:
            raise InputError(f"{key} is missing. It must be {allowed}.")
        raise InputError(f"{key} must be {allowed}, not {values[key]!r}.")

    @classmethod
    @cache
    def defaults(cls) -> dict[str, Any]:
        return {key: field.default for key, field in cls.model_fields.items()}


def unknown_key(key: str, known: Iterable[str]) -> InputError:
    known = list(known)
    return InputError(
        f"unknown key {key!r}.{suggestion(key, known)} The keys are: {', '.join(known)}."
    )


def whole(default: int, low: int, high: int, about: str | None = None) -> Any:
    """Declare an option that takes a whole number. `about` is its line in the manual."""
    allowed = f"a whole number from {low:,} to {high:,}"
    return Field(default, ge=low, le=high, description=allowed, title=about)


def number(default: float, low: float, high: float, about: str | None = None) -> Any:
    """Declare an option that takes any number. `about` is its line in the manual."""
    allowed = f"a number from {low:g} to {high:g}"
    return Field(default, ge=low, le=high, description=allowed, title=about)
