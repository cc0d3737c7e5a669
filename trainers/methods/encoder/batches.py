"""Settings for training the whole backbone on shuffled batches, as LC, SC and L-DNNC do."""

import numpy as np
from pydantic import Field

from trainers.methods.encoder.base import EncoderSettings
from trainers.training import shuffled_batches


class BatchSettings(EncoderSettings):
    learning_rate: float = Field(2e-5, gt=0, le=1)
    """The peak learning rate of AdamW."""
    batch_size: int = Field(32, ge=1)
    """Rows in each step."""
    epochs: int = Field(10, ge=1)
    """Passes over each task."""
    min_steps: int = Field(80, ge=1)
    """A small task gets more passes, until it has had this many steps."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """Dropout in the backbone while training."""

    def batches(self, rows: int, rng: np.random.Generator) -> list[list[int]]:
        """The indices of the rows in each training step."""
        return shuffled_batches(range(rows), self.batch_size, self.epochs, rng, self.min_steps)
