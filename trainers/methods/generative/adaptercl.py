"""AdapterCL (Madotto et al. 2021)."""

from typing import cast

from pydantic import Field
from torch import nn

from trainers.methods.base import Context
from trainers.methods.generative.growing import GrowingMethod
from trainers.methods.generative.settings import GenerativeSettings
from trainers.methods.registry import register
from trainers.models.prefix_adapter import PrefixAdapter
from trainers.training import trainable


class AdapterCLSettings(GenerativeSettings):
    adapter_rank: int = Field(100, ge=1, le=2048)
    """The adapters' inner width."""


@register
class AdapterCL(GrowingMethod):
    """Train adapters for each task. Without a task, pick those with the lowest perplexity."""

    name = "adaptercl"
    source = "Madotto et al. 2021"
    stores = "adapters for each task"
    Settings = AdapterCLSettings
    isolated = True
    ignores_order = True

    def __init__(self, settings: AdapterCLSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.parts["adapters"] = self.adapters = nn.ModuleList()

    def add_task(self) -> None:
        self.adapters.append(self.decoder.new_modules(0, self.settings.adapter_rank))

    def task_parameters(self, task_index: int) -> list[nn.Parameter]:
        return trainable(self.adapters[task_index])

    def modules(self, task: str) -> PrefixAdapter:
        return cast(PrefixAdapter, self.adapters[self.numbers[task]])
