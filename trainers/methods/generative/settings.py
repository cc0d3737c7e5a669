"""The settings that the generative methods share."""

from typing import Literal, Self

from pydantic import Field, model_validator

from trainers.methods.base import MethodSettings


class GenerativeSettings(MethodSettings):
    """The training settings of every generative method. Equation numbers are the DCL paper's."""

    learning_rate: float = Field(5e-5, gt=0, le=1)
    """The peak learning rate of AdamW."""
    epochs: int = Field(5, ge=1)
    """Passes over each task's rows."""
    min_steps: int = Field(1, ge=1)
    """A small task gets more epochs, until it has had this many steps."""
    batch_size: int = Field(32, ge=1)
    """The number of rows in a step."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """Dropout on embeddings and residual branches while training."""
    sequence_weight: float = Field(1.0, ge=0)
    """The weight of the loss on the whole sequence, in eq. 1."""
    answer_weight: float = Field(1.0, gt=0)
    """The weight of the loss on the answer, in eq. 1."""
    max_tokens: int = Field(256, ge=4)
    """Utterances are truncated to this many tokens. The prompt and label never are."""
    curve_points: int = Field(1, ge=1)
    """Dev evaluations in each task, for the learning curve and LCA."""
    cuda_graphs: bool | Literal["auto"] = "auto"
    """Pad the training steps to a few shapes, and on a GPU replay each as a captured graph.
    `auto` does so on a GPU, unless the method is a plug-in."""


class TuningSettings(GenerativeSettings):
    """The settings of methods that let the user choose which weights are trained."""

    tuning: Literal["full", "lora", "prefix_adapter"] = "full"
    """Train the model's own weights, LoRA matrices, or PLE's prefix and adapters."""
    train_embeddings: bool = True
    """With full tuning: train the token embeddings and output layer too."""
    lora_rank: int = Field(8, ge=1, le=1024)
    """With LoRA: the rank."""
    prefix_length: int = Field(10, ge=0, le=512)
    """With prefix_adapter: prefix keys and values in each layer."""
    adapter_rank: int = Field(64, ge=0, le=2048)
    """With prefix_adapter: the adapters' inner width."""

    @model_validator(mode="after")
    def _something_to_train(self) -> Self:
        if self.tuning == "prefix_adapter" and not (self.prefix_length or self.adapter_rank):
            raise ValueError("prefix_length and adapter_rank cannot both be 0.")
        return self

    def unused(self) -> dict[str, str]:
        modes = {"train_embeddings": "full", "lora_rank": "lora"}
        modes |= dict.fromkeys(("prefix_length", "adapter_rank"), "prefix_adapter")
        return {name: f"tuning={mode}" for name, mode in modes.items() if mode != self.tuning}
