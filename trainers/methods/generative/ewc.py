"""EWC, elastic weight consolidation (Kirkpatrick et al. 2017)."""

from torch import Tensor

from trainers.methods.generative.dcl_loss import lm_targets
from trainers.methods.generative.importance import ImportanceMethod
from trainers.methods.generative.prompts import Row
from trainers.methods.registry import register
from trainers.models.continuations import continuation_loss


@register
class EWC(ImportanceMethod):
    """Hold weights near their values after each old task, by their Fisher information for it."""

    name = "ewc"
    source = "Kirkpatrick et al. 2017"

    def importance(self, row: Row) -> Tensor:
        """The diagonal of the empirical Fisher information of p(answer | question)."""
        answer = lm_targets(row, sequence_weight=0, answer_weight=1)
        loss, _ = continuation_loss(self.decoder, [answer], self.shared_modules)
        return self.gradient(loss).square_()

    def consolidate(self, importance: Tensor) -> None:
        """Merge this task's penalty, F / 2 * (weight - its value now)^2, into the stored one.

        Up to a constant, a sum of such quadratics is a single quadratic, whose anchor is the mean
        of their anchors weighted by F.
        """
        added = importance / 2
        self.importances = self.importances + added
        share = (added / self.importances).where(self.importances > 0, 1)
        self.anchor = self.anchor.lerp(self.weights().detach(), share)
