"""The base class of user-facing options, and the option types that several modules share."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from trainers.errors import InputError, unknown

Precision = Literal["float32", "bfloat16"]
"""The precision of a backbone's matrix products."""
Target = Literal["intent", "slots", "both"]
ProtocolName = Literal["task", "class", "domain"]
"""Task-, class- or domain-incremental learning. Only `task` gives the task at test time."""


class Options(BaseModel):
    """A frozen group of options that rejects unknown names.

    Document a field with a docstring under it, which `everlearn methods` shows.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_default=True,
        use_attribute_docstrings=True,
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate a user's values, raising `InputError` for the first that is wrong."""
        for name in values:
            if name not in cls.model_fields:
                raise unknown("setting", str(name), cls.model_fields)
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
        name = ".".join(map(str, first["loc"]))
        if first["type"] == "literal_error":
            choices = first["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            raise unknown(name, str(first["input"]), choices)
        reason = first["msg"].removeprefix("Value error, ")
        if first["type"] == "missing":
            raise InputError(f"Missing setting {name!r}.")
        raise InputError(f"Bad setting {name}={first['input']!r}: {reason}." if name else reason)
