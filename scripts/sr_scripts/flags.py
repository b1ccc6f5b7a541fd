"""Declare argparse flags from the types and docstrings of the Python interface, so that each option is stated once."""

from __future__ import annotations

import argparse
import ast
import dataclasses
import inspect
import itertools
import json
from collections.abc import Callable, Iterable
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints

type Positional[T] = Annotated[T, "positional"]
"""Marks a field as a positional argument."""


@dataclasses.dataclass(frozen=True)
class Flag:
    """One command-line option. Only the options that the user gives are parsed: `default` is for the help text."""

    name: str
    annotation: Any
    help: str = ""
    default: Any = None
    required: bool = False
    allows_empty: bool = False
    """Whether a list may have no items."""


@dataclasses.dataclass(frozen=True)
class FlagGroup:
    """In `Annotated[dict, FlagGroup(...)]`: the field receives the given values of these flags, by name."""

    title: str
    flags: Iterable[Flag]


def get_dataclass_flags(dataclass_type: type[Any]) -> list[Flag]:
    """Return a flag for each field, with the docstring under the field as its help text."""
    annotations = get_type_hints(dataclass_type, include_extras=True)
    docstrings = _read_field_docstrings(dataclass_type)
    return [
        Flag(
            field.name,
            annotations[field.name],
            docstrings.get(field.name, ""),
            default=None if field.default is dataclasses.MISSING else field.default,
            required=field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING,
        )
        for field in dataclasses.fields(dataclass_type)
    ]


def declare_flags[T](parser: argparse.ArgumentParser, dataclass_type: type[T]) -> Callable[[dict[str, Any]], T]:
    """Add the flags of `dataclass_type` to `parser`, and return a function that builds it from the parsed values."""
    own_names = []
    grouped_names: dict[str, list[str]] = {}
    for flag in get_dataclass_flags(dataclass_type):
        if get_origin(flag.annotation) is Annotated:
            group: FlagGroup = flag.annotation.__metadata__[0]
            section = parser.add_argument_group(group.title)
            grouped_names[flag.name] = [_add_flag(section.add_argument, member) for member in group.flags]
        else:
            own_names.append(_add_flag(parser.add_argument, flag))

    def build(values: dict[str, Any]) -> T:
        def select(names: list[str]) -> dict[str, Any]:
            given = {name: values[name] for name in names if name in values}
            return {name: tuple(value) if isinstance(value, list) else value for name, value in given.items()}

        return dataclass_type(**select(own_names), **{field: select(names) for field, names in grouped_names.items()})

    return build


def _add_flag(add_argument: Callable[..., object], flag: Flag) -> str:
    """Declare `flag` with `add_argument`, and return its name."""
    is_positional = get_origin(flag.annotation) is Positional
    annotation, is_optional = _unwrap_optional(get_args(flag.annotation)[0] if is_positional else flag.annotation)
    spelling = flag.name.replace("_", "-")
    options: dict[str, Any] = {"default": argparse.SUPPRESS, "help": _format_help(flag)}
    if annotation is bool:
        options |= {"action": "store_const", "const": not flag.default}
        spelling = f"no-{spelling}" if flag.default else spelling
    else:
        if get_origin(annotation) in (tuple, list):
            options["nargs"] = "*" if flag.allows_empty or is_positional else "+"
            annotation, is_optional = _unwrap_optional(get_args(annotation)[0])
        options |= _get_value_options(annotation, is_optional)
    if is_positional:
        add_argument(flag.name, **options | {"metavar": flag.name.upper()})
    else:
        add_argument(f"--{spelling}", dest=flag.name, required=flag.required, **options)
    return flag.name


def _unwrap_optional(annotation: Any) -> tuple[Any, bool]:
    """Resolve aliases, and return the type without `None` and whether it allowed `None`."""
    if isinstance(annotation, TypeAliasType):
        return _unwrap_optional(annotation.__value__)
    if get_origin(annotation) in (Union, UnionType):
        (member,) = set(get_args(annotation)) - {NoneType}
        return _unwrap_optional(member)[0], True
    return annotation, False


def _get_value_options(annotation: Any, is_optional: bool) -> dict[str, Any]:
    """Return argparse's `type`, `choices` and `metavar` for one value. An optional value may be `None`."""
    choices = get_args(annotation) if get_origin(annotation) is Literal else ()
    value_type = type(choices[0]) if choices else get_origin(annotation) or annotation

    def convert(text: str) -> Any:
        if is_optional and text == "None":
            return None
        return _parse_json_object(text) if value_type is dict else value_type(text)

    convert.__name__ = value_type.__name__  # argparse names the type in its error message.
    if choices:
        metavar = "{" + ",".join(map(str, choices)) + "}"
        return {"type": convert, "choices": (*choices, None) if is_optional else choices, "metavar": metavar}
    return {"type": convert, "metavar": "JSON" if value_type is dict else value_type.__name__.upper()}


def _parse_json_object(text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError):
        raise argparse.ArgumentTypeError(f"""expected a JSON object such as '{{"floor": 5}}', got {text!r}""") from None


def _format_help(flag: Flag) -> str:
    text = flag.help
    if flag.default is True:
        text = f"Turn this off: {text}"
    elif flag.default not in (None, (), "") and flag.default is not False:
        values = flag.default if isinstance(flag.default, tuple) else [flag.default]
        text = f"{text} Default: {' '.join(map(str, values))}."
    return text.strip().replace("%", "%%")


def _read_field_docstrings(dataclass_type: type[Any]) -> dict[str, str]:
    """Python discards the docstrings of fields, so they are read from the source."""
    docstrings = {}
    for base in filter(dataclasses.is_dataclass, reversed(dataclass_type.__mro__)):
        (definition,) = ast.parse(inspect.getsource(base)).body
        assert isinstance(definition, ast.ClassDef)
        for statements in itertools.pairwise(definition.body):
            match statements:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    docstrings[name] = " ".join(text.split())
    return docstrings
