"""Turns a command's options into stream specs. Bad options are found here, before Ray starts."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from orchestrator.config import ArmConfig, DataConfig, JobConfig, split_commas
from orchestrator.display import warn
from orchestrator.jobs import Job
from orchestrator.launch.precision import choose_precision
from orchestrator.pairing import MAX_STREAMS, Cell, orders_of
from orchestrator.workspace import Workspace
from trainers.data.load import load_dataset
from trainers.data.orders import Order, parse_order, random_orders
from trainers.data.spec import Dataset, DataSpec
from trainers.data.task import Task
from trainers.errors import InputError, unknown
from trainers.hashing import digest
from trainers.methods.index import check_preset, setting_names
from trainers.options import Precision
from trainers.stream.spec import StreamSpec, make_spec

DATA_SETTINGS = [name for name in DataSpec.model_fields if name not in ("benchmark", "paths")]


def data_spec(config: DataConfig) -> DataSpec:
    """The data that the options and `--set` describe."""
    values = {name: value for name, value in config.set.items() if name in DATA_SETTINGS}
    values |= config.model_dump(include={"tasks", "target", "shots"}, exclude_defaults=True)
    values["tasks"] = split_commas(values.get("tasks", ()))
    return DataSpec.parse({"benchmark": config.benchmark, "paths": config.data, **values})


@dataclass(frozen=True)
class Arm:
    """A method with its settings, to be run over orders and seeds."""

    method: str
    preset: str
    settings: dict[str, Any] = field(default_factory=dict)
    shots: int | None = None
    automatic: frozenset[str] = frozenset()
    """The settings that were chosen for the data, and not by the user."""

    @property
    def fixed(self) -> frozenset[str]:
        """The settings that the user gave, which a sweep does not search."""
        return frozenset(self.settings) - self.automatic

    @property
    def kind(self) -> Any:
        """The method's class."""
        from trainers.methods.registry import find_method  # imports torch

        return find_method(self.method)

    def changed(self, settings: Mapping[str, Any]) -> "Arm":
        """A copy of the arm with these settings overridden."""
        return replace(self, settings={**self.settings, **settings})


def named_arms(config: JobConfig, wanted: Sequence[ArmConfig]) -> list[Arm]:
    """Build the arms, each with the settings that apply to it.

    An arm's own settings override `method.setting`, which overrides a plain shared setting. Only
    the names are checked here, which for built-in methods does not import torch.
    """
    shared = {key: value for key, value in config.set.items() if key not in DATA_SETTINGS}
    unused, plain, scoped, arms = set(shared), [], [], []
    for own in wanted:
        check_preset(preset := own.preset or config.preset)
        title, names = setting_names(method := with_absolute_path(own.method))
        qualified = [f"{title}.{name}" for name in names]
        keys = [key for key in names + qualified if key in shared]
        settings = {key.rpartition(".")[2]: shared[key] for key in keys} | own.set
        shots = DataConfig.parse({"shots": settings.pop("shots", None)}).shots
        arms.append(Arm(method, preset, settings, shots))
        unused -= set(keys)
        plain += names
        scoped += qualified
    for key in sorted(unused):
        raise unknown("setting", key, scoped if "." in key else plain + DATA_SETTINGS)
    return arms


class Planner:
    """Loads a job's data, and makes its arms, orders, seeds, stream specs and key."""

    def __init__(self, config: JobConfig, wanted: Sequence[ArmConfig] = ()) -> None:
        """Check the names in the `wanted` arms first, because the data is slow to load."""
        if wanted:
            named_arms(config, wanted)
        self.config = config
        self.workspace = Workspace.of(config)
        self.data = data_spec(config)
        self.salt = ""
        """Distinguishes the streams of a `--fresh` run from earlier ones. `job_key` sets it."""
        self.methods: set[str] = set()
        """The methods of all arms made so far."""
        self.precision: Precision | None = None
        """The job's precision, which `job_key` sets. It stays None in a dry run for a cluster."""
        self.datasets: dict[tuple[int, int | None], Dataset] = {}
        self.dataset = self.dataset_at(config.seed)

    @property
    def title(self) -> str:
        """The data's name, followed by the protocol unless that is `task`."""
        protocol = self.config.protocol
        return self.dataset.name + ("" if protocol == "task" else f", {protocol}-incremental")

    def print_data_notes(self) -> None:
        """Tell the user about the choices that were made in loading the data."""
        for note in self.dataset.notes:
            warn(note)

    def tasks(self) -> list[Task]:
        """The tasks of all specs made so far, once for each seed and number of shots."""
        return [task for dataset in self.datasets.values() for task in dataset.tasks.values()]

    def arms(self, wanted: Sequence[ArmConfig]) -> list[Arm]:
        """Build the arms as `named_arms` does, and adapt their settings to the data."""
        arms, shared = named_arms(self.config, wanted), self.config.set.keys()
        self.methods |= {arm.method for arm in arms}
        arms = [self._with_backbone_for_language(arm) for arm in arms]
        return self._without_unused_settings(arms, shared)

    def _without_unused_settings(self, arms: list[Arm], shared: Set[str]) -> list[Arm]:
        """Drop a shared setting from the arms on which it has no effect.

        If it has no effect on any arm, it is kept, so that validation reports it.
        """
        from trainers.methods.presets import preset_values  # imports torch

        unused_names = []
        for arm in arms:
            values = preset_values(arm.kind, arm.preset, self.dataset.target) | arm.settings
            settings = arm.kind.Settings.model_construct(**values)
            unused_names.append(settings.unused().keys() & shared)
        pairs = list(zip(arms, unused_names, strict=True))
        used = {name for arm, names in pairs for name in arm.settings.keys() - names}
        return [
            replace(arm, settings={k: v for k, v in arm.settings.items() if k not in names & used})
            for arm, names in pairs
        ]

    def spec(self, arm: Arm, order: Order, seed: int, test: bool = True) -> StreamSpec:
        """The spec of one stream. With `test=False`, the stream is never scored on test."""
        dataset = self.dataset_at(seed, arm.shots)
        return make_spec(
            arm.method,
            [dataset.tasks[name] for name in order],
            target=dataset.target,
            preset=arm.preset,
            overrides=arm.settings,
            seed=seed,
            test=test,
            precision=self.precision or "float32",
            protocol=self.config.protocol,
            salt=self.salt,
        )

    def grid(
        self, arm: Arm, cells: Sequence[Cell], test: bool = True, known: Sequence[Order] = ()
    ) -> dict[str, StreamSpec]:
        """An arm's specs, under short names such as `o2 s0` for the second order and seed 0.

        Orders that are already `known` keep their numbers.
        """
        numbers = {o: n for n, o in enumerate(dict.fromkeys([*known, *orders_of(cells)]), 1)}
        return {f"o{numbers[o]} s{seed}": self.spec(arm, o, seed, test) for o, seed in cells}

    def earlier_job(self, *identity: object) -> Job | None:
        """The latest stored job with this `identity`, if there is one."""
        return self._latest(self._unsalted_key(identity))

    def job_key(self, *identity: object) -> str:
        """Compute the key of the job with this `identity`, and set `salt` and `precision` for it.

        Specs made afterwards belong to that job. A job that is continued keeps the precision that
        it began with, even on other hardware.
        """
        config, workspace = self.config, self.workspace
        key = self._unsalted_key(identity)
        self.salt = workspace.salt(key, config.fresh, keep=not config.dry_run)
        key = digest(key, self.salt)
        if (earlier := Job.read(workspace.store, key)) and earlier.precision:
            self.precision = earlier.precision
        else:
            self.precision = choose_precision(config, workspace)
        return key

    def _unsalted_key(self, identity: Sequence[object]) -> str:
        """The job's key without its `--fresh` salt.

        A resolved config names the precision that `auto` chose. It gets the key of the job that
        began with `auto`, so that it continues that job.
        """
        precision = self.config.precision
        own, auto = (digest(*identity, name) for name in (precision, "auto"))
        began = None if own == auto or self._latest(own) else self._latest(auto)
        return auto if began and began.precision == precision else own

    def _latest(self, key: str) -> Job | None:
        return Job.read(self.workspace.store, digest(key, self.workspace.salt(key, fresh=False)))

    def orders(self, wanted: Any) -> list[Order]:
        """Parse `--orders`: a count of random orders, `paper`, a list of orders, or the numbers of
        published orders.
        """
        if (count := count_of("orders", wanted)) is not None:
            return random_orders(self.dataset.tasks, count, self.config.seed)
        if str(wanted).lower() == "paper":
            if not self.dataset.paper_orders:
                raise InputError(
                    f"{self.dataset.name} has no published orders. Give --orders a number."
                )
            return list(self.dataset.paper_orders)
        listed = wanted if isinstance(wanted, list) else str(wanted).strip("; ").split(";")
        items = split_commas(str(wanted))
        if items and all(item.isdecimal() and item not in self.dataset.tasks for item in items):
            listed = items
        texts = [",".join(map(str, o)) if isinstance(o, list) else str(o) for o in listed]
        orders = [parse_order(text, self.dataset) for text in texts]
        if len({frozenset(order) for order in orders}) != 1:
            raise InputError("Give one or more orders, all of the same tasks.")
        if len(set(orders)) < len(orders):
            raise InputError("An order is given twice.")
        return orders

    def seeds(self, wanted: Any) -> list[int]:
        """Parse `--seeds`: a count of seeds that start at `--seed`, or a list."""
        if (count := count_of("seeds", wanted)) is not None:
            return list(range(self.config.seed, self.config.seed + count))
        listed = split_commas(wanted)
        if isinstance(listed, list) and all(str(seed).isdecimal() for seed in listed):
            seeds = [int(seed) for seed in listed]
            if seeds and len(set(seeds)) == len(seeds):
                return seeds
        raise InputError(f"seeds must be a count, or a list of different seeds, not {wanted!r}.")

    def _with_backbone_for_language(self, arm: Arm) -> Arm:
        """Use a multilingual encoder if the preset's is English and the text is not."""
        from trainers.methods.presets import for_language  # imports torch

        tasks = self.dataset.tasks.values() if self.data.paths else ()
        changes, notes = for_language(
            arm.kind, arm.preset, self.dataset.target, arm.settings, tasks
        )
        for note in notes:
            warn(note)
        return replace(arm.changed(changes), automatic=frozenset(changes))

    def dataset_at(self, seed: int, shots: int | None = None) -> Dataset:
        """The data as drawn with this seed and number of shots. Each draw is loaded once."""
        if (seed, shots) not in self.datasets:
            spec = self.data.model_copy(update={"shots": shots or self.data.shots})
            self.datasets[seed, shots] = load_dataset(spec, seed, protocol=self.config.protocol)
        return self.datasets[seed, shots]


def count_of(name: str, wanted: Any) -> int | None:
    """The option's value as a count, or None if it is not a single number."""
    text = str(wanted).strip()
    if not text.removeprefix("-").isdecimal():
        return None
    if len(text) > 9 or not 1 <= int(text) <= MAX_STREAMS:
        raise InputError(f"{name} must be from 1 to {MAX_STREAMS:,}, not {text}.")
    return int(text)


def with_absolute_path(method: str) -> str:
    """Make the file of a method `FILE.py:NAME` absolute. Other names are returned unchanged."""
    place, _, name = method.rpartition(":")
    return f"{Path(place).expanduser().resolve()}:{name}" if place.endswith(".py") else method
