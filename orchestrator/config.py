"""The options of the commands. Each field is both a command-line option and a config file's key."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, field_validator, model_validator

from trainers.errors import InputError
from trainers.options import Options, ProtocolName, Target

Objective = Literal["mean", "worst", "forgetting", "size"]
VARIABLES = {
    "workspace": "EVERLEARN_WORKSPACE",
    "storage": "EVERLEARN_STORAGE",
    "tracking_uri": "MLFLOW_TRACKING_URI",
    "address": "RAY_ADDRESS",
}
"""The environment variable that supplies each of these options when it is not given."""


def _absolute_backbones(value: Any, name: str = "") -> Any:
    """Make every backbone folder in some settings, or in a search space, an absolute path."""
    if isinstance(value, dict):
        return {
            key: _absolute_backbones(item, name if key == "choices" else str(key))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_absolute_backbones(item, name) for item in value]
    is_backbone = name.endswith("backbone") and value and isinstance(value, str)
    if is_backbone and os.path.isdir(folder := os.path.expanduser(value)):  # noqa: PTH111, PTH112
        return str(Path(folder).resolve())
    return value


Settings = Annotated[dict[str, Any], AfterValidator(_absolute_backbones)]


class Config(Options):
    """The base class of each command's options."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @classmethod
    def merge(cls, typed: Mapping[str, Any], file: Mapping[str, Any]) -> Self:
        """Parse a config file's values, overridden by the options typed on the command line."""
        replaced = {"benchmark", "data"} if typed.keys() & {"benchmark", "data"} else set()
        replaced |= typed.get("set", {}).keys() & {"tasks", "target", "shots"}
        values = {name: value for name, value in file.items() if name not in replaced}
        if not isinstance(fixed := file.get("set") or {}, dict):
            raise InputError("In a config, `set` maps settings to values, as in `episodes: 10`.")
        values |= typed
        if "set" in cls.model_fields:
            own = typed.get("set", {})
            kept = {
                key: value for key, value in fixed.items() if str(key).split(".")[-1] not in own
            }
            values["set"] = kept | own
        return cls.parse(values)


class WorkspaceConfig(Config):
    """The options that say where results are kept."""

    workspace: Path = Path("everlearn-runs")
    """The folder for MLflow's database, the Optuna studies and, by default, the storage."""
    storage: str | None = None
    """Where streams keep checkpoints and results: a folder that all nodes share, or s3://..."""
    tracking_uri: str | None = None
    """An MLflow server, in place of the workspace's database."""

    @classmethod
    def from_python(cls, given: Mapping[str, Any]) -> Self:
        """Parse the arguments of a Python function.

        If they name no workspace, missing values come from the environment, as they do for a
        command.
        """
        if given.get("workspace") is None:
            given = {
                name: given.get(name) or os.environ.get(VARIABLES[name])
                for name in cls.model_fields
            }
        return cls.parse({name: value for name, value in given.items() if value})


class DataConfig(Config):
    """The options that choose the data."""

    benchmark: str | None = None
    """A built-in benchmark."""
    data: tuple[str, ...] = ()
    """Your own files, folders or Hugging Face data sets."""
    tasks: tuple[str, ...] = ()
    """Use only these tasks, separated by commas."""
    target: Target | None = None
    """What to learn: intent, slots or both."""
    shots: int | None = Field(None, ge=1)
    """Training rows to draw for each intent."""
    seed: int = Field(0, ge=0)
    """The seed, or the first of several."""
    set: Settings = Field(default_factory=dict)
    """A setting of the method or the data, as key=value. Repeatable."""

    @field_validator("data", mode="before")
    @classmethod
    def _wrap_single_path(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("tasks", "methods", mode="before", check_fields=False)
    @classmethod
    def _split_names(cls, value: Any) -> Any:
        return split_commas(value)


class JobConfig(WorkspaceConfig, DataConfig):
    """The options that `run`, `study` and `sweep` share."""

    preset: str = "small"
    """Backbone and settings: small, base or paper."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """auto, float32 or bfloat16. auto is bfloat16 where the device has instructions for it."""
    protocol: ProtocolName = "task"
    """task, class or domain. Only under task is the task's name given at test time."""
    name: str | None = None
    """What to call this in MLflow and in reports."""
    address: str | None = None
    """A Ray cluster: auto or HOST:PORT. By default Ray starts on this machine."""
    gpus_per_stream: float | None = Field(None, ge=0)
    """0, a share of a GPU such as 0.25, or 1. By default 1 where there are GPUs."""
    cpus_per_stream: int | None = Field(None, ge=1)
    """Threads of each stream. By default 1, and up to 8 for a single run."""
    parallel: int | None = Field(None, ge=1)
    """Streams at once. By default as many as fit, up to 32."""
    no_ray: bool = False
    """Run the streams in this process, one after another."""
    fresh: bool = False
    """Start a new run, even if the workspace has one with these settings."""
    dry_run: bool = False
    """Print the streams and the resources that they need, and start nothing."""

    @field_validator("gpus_per_stream")
    @classmethod
    def _at_most_one_gpu(cls, value: float | None) -> float | None:
        if value and not 0.01 <= value <= 1:
            raise ValueError("a stream trains on one GPU, or on a share of one, from 0.01 up")
        return value


class RunConfig(JobConfig):
    method: str = "ple"
    """A name from `everlearn methods`, or your own as FILE.py:NAME."""
    order: str | None = None
    """Task names separated by commas, or the number of one of the paper's orders."""

    @field_validator("order", mode="before")
    @classmethod
    def _join_order(cls, value: Any) -> Any:
        return ",".join(map(str, value)) if isinstance(value, list) else value


class ArmConfig(Options):
    """One arm of a study: a method with its own preset and settings."""

    method: str
    preset: str | None = None
    set: Settings = Field(default_factory=dict)
    search: Settings | None = None
    """What `--tune` searches, in place of the method's own space."""


class GridConfig(JobConfig):
    """The options of a job that runs several task orders and seeds."""

    source: str | None = None
    """The name of the file that these options came from."""
    orders: Any = 10
    """How many random task orders; or `paper`, its numbers such as 1,3, or 'A,B,C;C,B,A'."""
    seeds: Any = 3
    """How many seeds for each order, or a list of them such as 4,7."""
    final_streams: int = Field(6, ge=0)
    """How many new dev streams compare a search's best trials with the defaults."""


class StudyConfig(GridConfig):
    methods: tuple[str, ...] = ()
    """Methods, arms of the config, or files such as a sweep's best.yaml, separated by commas."""
    arms: dict[str, ArmConfig | str] = Field(default_factory=dict)
    """Under each label, a method and its settings, or a file that has them."""
    against: str | None = None
    """Test only this method, against each of the others."""
    tune: int = Field(0, ge=0)
    """First give each method this many trials from its own search space, on dev."""
    tune_streams: int = Field(6, ge=1)
    """The largest number of dev streams that one of those trials runs."""
    shard: tuple[int, int] | None = None
    """I/N: only train the Ith of N shares of the streams, as one task of a job array."""

    @field_validator("arms", mode="before")
    @classmethod
    def _parse_arms(cls, arms: Any) -> Any:
        if not isinstance(arms, dict):
            return arms
        return {k: ArmConfig.parse(a) if isinstance(a, dict) else a for k, a in arms.items()}

    @field_validator("shard", mode="before")
    @classmethod
    def _parse_shard(cls, value: Any) -> Any:
        if value is None:
            return None
        found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", str(value).strip())
        if not (found and 1 <= int(found[1]) <= int(found[2])):
            raise ValueError("give I/N, with I from 1 to N")
        return int(found[1]), int(found[2])

    @model_validator(mode="after")
    def _check_shard(self) -> Self:
        if self.shard and (self.tune or self.fresh):
            raise ValueError("--shard cannot be combined with --tune or --fresh. Leave it out.")
        return self

    @classmethod
    def merge(cls, typed: Mapping[str, Any], file: Mapping[str, Any]) -> Self:
        """Merge as `Config` does.

        `--methods` also drops the file's other arms, and its settings for other methods.
        """
        config = super().merge(typed, file)
        if "methods" not in typed:
            return config
        arms = {label: arm for label, arm in config.arms.items() if label in config.methods}
        methods = [
            *config.methods,
            *(arm.method for arm in arms.values() if isinstance(arm, ArmConfig)),
        ]
        scopes = {"", *(default_label(method) for method in methods)}
        kept = {
            key: value
            for key, value in config.set.items()
            if key.rpartition(".")[0] in scopes or key in typed.get("set", {})
        }
        return config.model_copy(update={"arms": arms, "set": kept})


class SweepConfig(GridConfig):
    method: str | tuple[str, ...] = "ple"
    """The method to tune, or several, separated by commas, to search among them."""
    search: Settings = Field(default_factory=dict)
    """The range or the choices of each setting."""
    orders: Any = 6
    """How many random task orders a trial may run, or `paper`, or lists such as 'A,B,C;C,B,A'."""
    seeds: Any = 1
    """How many different seeds each order gets, or a list of seeds that all orders share."""
    trials: int = Field(20, ge=1)
    """The total number of trials, including those that are already done."""
    minutes: float | None = Field(None, gt=0)
    """Start no trial once the search has run this long."""
    objective: Objective = "mean"
    """The dev score: mean or worst order; or a Pareto front of it against forgetting or size."""
    no_prune: bool = False
    """Run every trial to its end."""
    confirm_orders: int = Field(8, ge=0)
    """Fresh orders on which the best setting and the defaults are scored on test."""
    confirm_seeds: int = Field(1, ge=1)
    """Fresh seeds for each of those orders."""


def default_label(method: str) -> str:
    """The label of a method that was given none: its name in lower case, without `FILE.py:`."""
    return method.rpartition(":")[2].lower()


def split_commas(value: Any) -> Any:
    """Split comma-separated text into its items. Any other value is returned unchanged."""
    if not isinstance(value, str):
        return value
    return [item.strip() for item in value.split(",") if item.strip()]
