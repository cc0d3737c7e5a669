"""MAS, memory aware synapses (Aljundi et al. 2018)."""

from torch import Tensor

from trainers.methods.generative.importance import ImportanceMethod
from trainers.methods.generative.prompts import Row
from trainers.methods.registry import register
from trainers.models.packing import pack


@register
class MAS(ImportanceMethod):
    """Hold weights near their last values, by how much the model's output depends on them."""

    name = "mas"
    source = "Aljundi et al. 2018"

    def importance(self, row: Row) -> Tensor:
        """The absolute gradient of the output's squared norm, which needs no label.

        The output is the logits after each token of the utterance and the question. The norm is
        divided by the number of logits, so that long rows count no more than short ones.
        """
        decoder, modules = self.decoder, self.shared_modules
        tokens = row.utterance + row.postfix
        batch = pack([tokens], decoder.device, [row.prefix], [0])
        logits = decoder.states(batch, modules)[-len(tokens) :] @ decoder.head.T
        return self.gradient(logits.square().mean()).abs_()

    def consolidate(self, importance: Tensor) -> None:
        self.importances, self.anchor = self.importances + importance, self.weights().detach()
