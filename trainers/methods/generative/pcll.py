"""PCLL (Zhao et al. 2022), DCL's predecessor. Here it is DCL with two other defaults."""

from trainers.methods.generative.dcl import DCL, DCLSettings
from trainers.methods.generative.dcl_loss import Divergence
from trainers.methods.registry import register
from trainers.models.latent import LatentKind


class PCLLSettings(DCLSettings):
    latent: LatentKind = "gaussian"
    """The distribution of z."""
    divergence: Divergence = "kl"
    """Distil by Kullback-Leibler (eq. 5) or Jensen-Shannon (eq. 7)."""


@register
class PCLL(DCL):
    """Replay from a conditional VAE with a Gaussian latent, distilled by KL divergence."""

    name = "pcll"
    source = "Zhao et al. 2022"
    Settings = PCLLSettings
