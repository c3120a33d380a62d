"""The base class of validated values, shared field types, and plain messages for validation errors."""

import json
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import ErrorDetails

from papabot.core.text import one_line

# The validation context of values that come from papabot's own code, and not from a file.
FROM_CODE = object()


class FrozenModel(BaseModel):
    """An immutable, validated value. Where a field has an alias, the alias is its key in files and on the bus."""

    # A command uses few of the models, so each is built on first use. An instance as a field's default would be such
    # a use, at every start, so give it as a `default_factory`.
    model_config = ConfigDict(frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True)

    def replace(self, **changes: object) -> Self:
        """Return a copy with these fields changed. An unknown name or a wrong value raises ValidationError."""
        copy = self.model_copy()
        for name, value in changes.items():
            self.__pydantic_validator__.validate_assignment(copy, name, value, context=FROM_CODE)
        return copy


def _keyword(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _as_list(value: object) -> object:
    return [] if value is None else value if isinstance(value, list | tuple) else [value]


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("should not hold a NUL character")
    return text


Keyword = BeforeValidator(_keyword)
OneOrMany = BeforeValidator(_as_list)
BlankIsNone = BeforeValidator(lambda value: None if _keyword(value) == "" else value)
Argument = Annotated[str, Field(min_length=1), AfterValidator(_without_nul)]
Arguments = Annotated[tuple[Argument, ...], OneOrMany]
Count = Annotated[int, Field(ge=1)]

_PLAIN = {
    "bool_parsing": "should be true or false",
    "bool_type": "should be true or false",
    "dict_type": "should hold keys and values",
    "int_from_float": "should be a whole number",
    "int_parsing": "should be a whole number",
    "int_type": "should be a whole number",
    "model_type": "should hold keys and values",
    "string_type": "should be text in quotes",
    "tuple_type": "should be a list",
}


def explain(error: ErrorDetails) -> str:
    """Turn one of pydantic's errors into a sentence that names the key and the value."""
    key = ".".join(part for part in error["loc"] if isinstance(part, str) and part != "[key]")
    if error["type"] == "missing":
        return f'"{key}" is missing'
    rule = _PLAIN.get(error["type"]) or error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    value = one_line(json.dumps(error["input"], ensure_ascii=False, default=str), 60)
    if error["input"] == "":
        return f'"{key}" should not be empty'
    return f'"{key}" {rule}, not {value}' if key else f"it {rule}"
