"""MAS, memory aware synapses (Aljundi et al. 2018)."""

from torch import Tensor

from trainers.methods.generative.importance import ImportanceMethod
from trainers.methods.generative.prompts import Row
from trainers.methods.registry import register
from trainers.models.packing import Packed


@register
class MAS(ImportanceMethod):
    """Hold weights near their last values, by how much the model's output depends on them."""

    name = "mas"
    source = "Aljundi et al. 2018"

    def importance(self, row: Row) -> Tensor:
        """The size of the gradient of the output's squared norm, which needs no label.

        The output is the logits after each token of the utterance and the question. The norm is
        divided by their number, so that long rows count no more than short ones.
        """
        decoder, modules = self.decoder, self.shared_modules
        batch = Packed([row.utterance + row.postfix], decoder.device, [row.prefix], [0])
        hidden = decoder(batch.ids, batch.positions, decoder.attention(batch, modules), modules)
        logits = hidden[batch.shared :] @ decoder.head.T
        return self.gradient(logits.square().mean()).abs_()

    def consolidate(self, importance: Tensor) -> None:
        self.stiffness, self.anchor = self.stiffness + importance, self.weights().detach()
