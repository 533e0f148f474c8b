"""What all specs share: strictness, names, and errors that speak of options."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from hopline.errors import InputError

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


def check_name(name: str) -> str:
    """Names become folders of the store, so none may hold a separator or start with a dot."""
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name[:120]!r} can't be a name. Use up to 100 letters, digits, '.', '_' and '-', "
            "and start with a letter or a digit."
        )
    return name


def as_list(value: Any) -> Any:
    """For an option that may be repeated, and that takes one value alone too."""
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


Name = Annotated[str, AfterValidator(check_name)]


class Spec(BaseModel):
    """A frozen group of options. A field's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        """Validate `values`, and raise an InputError that names each option at fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError("\n".join(map(describe_fault, error.errors()))) from None


def describe_fault(fault: Any) -> str:
    """One of pydantic's error records, as a sentence."""
    option = next((part for part in reversed(fault["loc"]) if isinstance(part, str)), None)
    if fault["type"] == "missing":
        return f"The option {option} is required."
    if fault["type"] == "extra_forbidden":
        return f"There is no option {option!r} here. Check its spelling, or leave it out."
    if fault["type"] == "value_error":
        return str(fault["msg"]).removeprefix("Value error, ")
    return f"Option {option}: {fault['msg']}, but it is {str(fault['input'])[:80]!r}."
