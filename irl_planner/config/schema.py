"""Declaration, validation and overriding of settings."""

import difflib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, ClassVar, TypeVar

from irl_planner.core.errors import InputError

Value = TypeVar("Value")
SectionType = TypeVar("SectionType", bound="Section")

_BOOLEAN_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def declare_setting(
    default: Value,
    description: str,
    *,
    above: float | None = None,
    minimum: float | None = None,
    maximum: float | None = None,
    choices: Sequence[str] = (),
) -> Value:
    """Declare a dataclass field of a `Section` as a setting.

    Args:
        default: A bool, int, float, str or tuple of str. Its type is the setting's type.
        description: The text for docs/settings.md, --help and the ROS parameter descriptor.
        above: Exclusive lower bound of a number.
        minimum: Inclusive lower bound of a number.
        maximum: Inclusive upper bound of a number.
        choices: The valid values of a string, in lower case. If empty, any string is valid.
    """
    constraints = {"above": above, "minimum": minimum, "maximum": maximum, "choices": choices}
    return field(default=default, metadata={"description": description, **constraints})


@dataclass(frozen=True)
class Section:
    """A group of settings and subsections, validated on construction."""

    SECTION_NAME: ClassVar[str] = ""
    """The section's dotted path in the settings tree, for messages; empty for the root."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            if setting.metadata:  # subsections have none
                value = getattr(self, setting.name)
                value = _validate_value(setting, value, self._qualify_name(setting.name))
                object.__setattr__(self, setting.name, value)

    def with_overrides(self: SectionType, overrides: Mapping[str, Any]) -> SectionType:
        """Return a copy with `overrides` applied.

        Keys may be dotted, as in {"robot.vx_max": 0.3}, or nested, as in {"robot": {"vx_max": 1}}.

        Raises:
            InputError: A key is unknown or a value is invalid.
        """
        field_names = [setting.name for setting in self._list_fields()]
        new_values: dict[str, Any] = {}
        subsection_overrides: dict[str, dict[str, Any]] = {}
        for key, value in overrides.items():
            name, _, subkey = str(key).partition(".")
            is_subsection = name in field_names and isinstance(getattr(self, name), Section)
            if name not in field_names or (subkey and not is_subsection):
                raise self._make_unknown_key_error(str(key), field_names)
            if not is_subsection:
                new_values[name] = value
            elif subkey:
                subsection_overrides.setdefault(name, {})[subkey] = value
            elif isinstance(value, Mapping):
                subsection_overrides.setdefault(name, {}).update(value)
            elif value is not None:  # YAML reads an empty section as None
                raise InputError(
                    f"'{self._qualify_name(name)}' is a section, but its value is {value!r}; "
                    "expected a mapping of settings"
                )
        for name, nested_overrides in subsection_overrides.items():
            new_values[name] = getattr(self, name).with_overrides(nested_overrides)
        return replace(self, **new_values)

    def iter_settings(self) -> Iterator[tuple[str, Any, Mapping[str, Any]]]:
        """Yield each setting's dotted name relative to this section, its value and its metadata."""
        for setting in self._list_fields():
            value = getattr(self, setting.name)
            if isinstance(value, Section):
                for name, nested_value, metadata in value.iter_settings():
                    yield f"{setting.name}.{name}", nested_value, metadata
            else:
                yield setting.name, value, setting.metadata

    def _list_fields(self) -> list[Field[Any]]:
        """Return the fields that are settings or subsections."""
        return [
            setting
            for setting in fields(self)
            if setting.metadata or isinstance(getattr(self, setting.name), Section)
        ]

    def _qualify_name(self, name: str) -> str:
        return f"{self.SECTION_NAME}.{name}" if self.SECTION_NAME else name

    def _make_unknown_key_error(self, key: str, field_names: Sequence[str]) -> InputError:
        qualified_names = {
            name.rpartition(".")[2]: self._qualify_name(name) for name, _, _ in self.iter_settings()
        }
        matches = difflib.get_close_matches(key.lower(), qualified_names, n=1)
        hint = f"did you mean '{qualified_names[matches[0]]}'? " if matches else ""
        return InputError(
            f"unknown setting '{self._qualify_name(key)}'; "
            f"{hint}valid keys at this level: {', '.join(field_names)}"
        )


def _validate_value(setting: Field[Any], value: Any, qualified_name: str) -> Any:
    """Check `value` against the constraints of `setting` and convert it to the default's type."""
    value_type: type = type(setting.default)
    constraints = setting.metadata

    def make_error(expected: str) -> InputError:
        return InputError(f"setting '{qualified_name}' is {value!r}; expected {expected}")

    if value_type is tuple:
        if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
            raise make_error("a list of strings")
        return tuple(value)
    if value_type is bool:
        if str(value).lower() not in _BOOLEAN_WORDS:
            raise make_error("true or false")
        return _BOOLEAN_WORDS[str(value).lower()]
    if value_type is str:
        choices = constraints["choices"]
        if isinstance(value, bool) and "on" in choices:
            return "on" if value else "off"  # YAML 1.1 reads both words as booleans
        if choices and str(value).lower() not in choices:
            raise make_error("one of " + ", ".join(choices))
        if not isinstance(value, str):
            raise make_error("a quoted string")
        return value.lower() if choices else value
    if isinstance(value, bool) or not isinstance(value, Integral if value_type is int else Real):
        raise make_error("an integer" if value_type is int else "a number")
    if not math.isfinite(value):
        raise make_error("a finite number")
    if constraints["above"] is not None and not value > constraints["above"]:
        raise make_error(f"more than {constraints['above']}")
    if constraints["minimum"] is not None and value < constraints["minimum"]:
        raise make_error(f"at least {constraints['minimum']}")
    if constraints["maximum"] is not None and value > constraints["maximum"]:
        raise make_error(f"at most {constraints['maximum']}")
    return value_type(value)
