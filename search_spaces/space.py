"""A search space: the settings to draw, for which methods, and on what conditions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self, get_args

from optuna.trial import BaseTrial
from pydantic import Field, model_validator

from trainers.errors import InputError, unknown
from trainers.options import Options

Value = bool | int | float | str | None
Settings = dict[str, Any]


class Dimension(Options):
    """The values to try for one setting: a list of `choices`, or a range from `low` to `high`."""

    choices: tuple[Value, ...] = ()
    low: float | None = None
    high: float | None = None
    log: bool = False
    step: float | None = None
    when: dict[str, Value | list[Value]] = Field(default_factory=dict)
    """The values that other settings must have for this one to be searched."""

    @model_validator(mode="after")
    def _choices_or_range(self) -> Self:
        if [] in self.when.values():
            raise ValueError("A condition under `when` needs at least one value.")
        if self.choices and self.low is None and self.high is None:
            return self
        if self.choices or self.low is None or self.high is None:
            raise ValueError("Give either a list of choices, or low and high.")
        if self.low >= self.high:
            raise ValueError("low must be below high.")
        if self.log and (self.low <= 0 or self.step):
            raise ValueError("A log range needs a low above 0, and takes no step.")
        if self.step is not None and not 0 < self.step <= self.high - self.low:
            raise ValueError("The step must be above 0, and fit between low and high.")
        return self

    @property
    def conditions(self) -> dict[str, list[Value]]:
        return {key: item if isinstance(item, list) else [item] for key, item in self.when.items()}

    def draw(self, trial: BaseTrial, name: str, is_integer: bool) -> Value:
        if self.low is None or self.high is None:
            return trial.suggest_categorical(name, self.choices)
        if is_integer:
            step = max(1, round(self.step or 1))
            return trial.suggest_int(name, int(self.low), int(self.high), step=step, log=self.log)
        return trial.suggest_float(name, self.low, self.high, step=self.step, log=self.log)

    def __contains__(self, value: Any) -> bool:
        if self.low is None or self.high is None:
            return value in self.choices
        if value is None or not self.low <= value <= self.high:
            return False
        steps = (value - self.low) / self.step if self.step else 0
        return abs(steps - round(steps)) < 1e-8


@dataclass(frozen=True)
class Candidate:
    """A method that a space may choose."""

    kind: type[Options]
    """The method's settings class."""
    defaults: Settings
    """Its settings before the search."""
    fixed: frozenset[str] = frozenset()
    """The settings that the user has set, which are not searched."""


class Space:
    """The dimensions to search, over one or more methods.

    A dimension named `setting` applies to all methods that have it, and `method.setting` to one.
    """

    def __init__(self, search: Mapping[str, Any], methods: Mapping[str, Candidate]) -> None:
        if not search and len(methods) < 2:
            raise InputError("The space has nothing to search: list settings under `search`.")
        self.methods = methods
        self.dimensions = {name: _dimension(name, given) for name, given in search.items()}
        plain = {key: None for method in methods.values() for key in method.defaults}
        scoped = [f"{name}.{key}" for name in methods for key in methods[name].defaults]
        later = {_setting(name) for name in search}
        for name, dimension in self.dimensions.items():
            if name not in plain and name not in scoped:
                raise unknown("setting", name, scoped if "." in name else plain)
            for key, values in dimension.conditions.items():
                if key != "method" and key not in plain:
                    raise unknown("setting", key, ["method", *plain])
                if key in later:
                    raise InputError(f"{name} depends on {key}, so list {key} before it.")
                if key == "method" and not set(values) & set(methods) and len(methods) > 1:
                    raise unknown("method", str(values[0]), methods)
            later.discard(_setting(name))

    @property
    def signature(self) -> dict[str, Any]:
        """What is searched, as plain data."""
        return {
            name: dimension.model_dump(mode="json")
            for method in self.methods
            for name, dimension in self._dimensions_of(method)
        }

    def draw(self, trial: BaseTrial) -> tuple[str, Settings]:
        """Draw a method, and values for its searched settings.

        Values that the trial already has are kept.
        """
        names = list(self.methods)
        method = trial.suggest_categorical("method", names) if len(names) > 1 else names[0]
        fields = self.methods[method].kind.model_fields
        drawn: Settings = {}
        for name, dimension in self._dimensions_of(method):
            known = self.methods[method].defaults | drawn | {"method": method}
            if all(known.get(key) in values for key, values in dimension.conditions.items()):
                kind = fields[_setting(name)].annotation
                drawn[_setting(name)] = dimension.draw(trial, name, int in (kind, *get_args(kind)))
        return method, drawn

    def defaults(self, method: str) -> Settings:
        """The trial parameters for a method's defaults. Defaults outside the space are left out."""
        values = self.methods[method].defaults
        point = {
            n: values[_setting(n)]
            for n, d in self._dimensions_of(method)
            if values[_setting(n)] in d
        }
        return point | ({"method": method} if len(self.methods) > 1 else {})

    def edges(self) -> Iterator[tuple[str, Settings]]:
        """Yield settings with each choice and each end of each range, for validation."""
        for method, candidate in self.methods.items():
            for name, dimension in self._dimensions_of(method):
                conditions = dimension.conditions
                if method in conditions.pop("method", [method]):
                    own = {k: v for k, v in conditions.items() if k in candidate.defaults}
                    given = {key: values[0] for key, values in own.items()}
                    # Check conditions too: a misspelt one never holds.
                    for key, values in own.items():
                        yield from ((method, given | {key: value}) for value in values[1:])
                    for value in dimension.choices or (dimension.low, dimension.high):
                        yield method, given | {_setting(name): value}

    def _dimensions_of(self, method: str) -> Iterator[tuple[str, Dimension]]:
        """The dimensions that apply to a method. `method.setting` takes the place of `setting`."""
        candidate = self.methods[method]
        for name, dimension in self.dimensions.items():
            key = _setting(name)
            own = f"{method}.{key}"
            is_searched = key in candidate.defaults and key not in candidate.fixed
            if is_searched and name == (own if own in self.dimensions else key):
                yield name, dimension


def _setting(name: str) -> str:
    return name.rpartition(".")[2]


def _dimension(name: str, given: Any) -> Dimension:
    if not isinstance(given, list | dict):
        raise InputError(f"{name} needs a list of choices or a range. Fixed values go under `set`.")
    try:
        return Dimension.parse({"choices": given} if isinstance(given, list) else given)
    except InputError as error:
        raise InputError(f"In the search for {name}: {error}") from error
