"""What every request is: a command, its first argument, and its options in groups."""

from typing import Any, ClassVar, Self

from pydantic import ConfigDict, Field

from hopline.specs.base import Name, Spec


def option_name(spec: type[Spec], field: str) -> str:
    """What the command line and Python call a field: a model's `type` is `model` there."""
    extra = spec.model_fields[field].json_schema_extra
    return str(extra.get("flag") or field) if isinstance(extra, dict) else field


def _note_withheld(schema: dict[str, Any], request: Any) -> None:
    """For forms that are made from the OpenAPI document."""
    if request.withheld:
        schema["x-withheld"] = sorted(request.withheld)


class BaseRequest(Spec):
    """A command, its first argument, and its options in groups."""

    model_config = ConfigDict(json_schema_extra=_note_withheld)

    withheld: ClassVar[frozenset[str]] = frozenset()
    """The fields of its groups that it has no use for, and that get no flag."""

    kind: str
    name: Name
    """The graph's name."""

    @classmethod
    def groups(cls) -> dict[str, type[Spec]]:
        """The specs that this request is made of, by their key in JSON."""
        kinds = {key: field.annotation for key, field in cls.model_fields.items()}
        return {
            key: kind
            for key, kind in kinds.items()
            if isinstance(kind, type) and issubclass(kind, Spec)
        }

    @classmethod
    def from_options(cls, name: str, options: dict[str, Any]) -> Self:
        """Sort flat options, as the command line and Python take them, into their groups."""
        rest = dict(options)
        grouped = {
            key: {
                field: rest.pop(option)
                for field in spec.model_fields
                if (option := option_name(spec, field)) in rest
            }
            for key, spec in cls.groups().items()
        }
        return cls.parse(grouped | rest | {"name": name})


class GraphRequest(BaseRequest):
    """A request that works on a stored graph."""

    graph_version: int | None = Field(default=None, ge=1)
    """The version of the graph. Default: that of the model's live version, or a later one that a
    plain ingest made."""
