"""A base for groups of options that users write, whose errors name the key and what is allowed."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from hybrid.errors import InputError, suggestion


class Options(BaseModel):
    """Each field's description completes the sentence "KEY must be ..."."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            problem = error.errors()[0]
        if not problem["loc"]:
            raise InputError(str(problem["ctx"]["error"]))
        key = str(problem["loc"][0])
        if key not in cls.model_fields:
            raise InputError(
                f"unknown key {key!r}.{suggestion(key, cls.model_fields)} "
                f"The keys are: {', '.join(cls.model_fields)}."
            )
        allowed = cls.model_fields[key].description
        if key not in values:
            raise InputError(f"{key} is missing. It must be {allowed}.")
        raise InputError(f"{key} must be {allowed}, not {values[key]!r}.")
