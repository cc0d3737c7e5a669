"""A cross-encoder, which reads two texts together and says whether one entails the other."""

from collections.abc import Sequence
from itertools import accumulate, chain

import torch
from torch import Tensor, nn

from trainers.models.backbone import Backbone
from trainers.models.encoder import INFERENCE_TOKENS, Encoder
from trainers.models.packing import Tokens, pack, to_device

Pair = tuple[str, str]
USUAL_PAIR_TOKENS = 32


class Matcher(nn.Module):
    """Scores text pairs with the backbone's entailment head, or a new head if it has none."""

    def __init__(self, encoder: Encoder, backbone: Backbone) -> None:
        super().__init__()
        self.encoder = encoder
        self.has_token_types = backbone.config.get("type_vocab_size", 0) > 1
        labels = {name.lower(): int(n) for n, name in backbone.config.get("id2label", {}).items()}
        self.entailment = labels.get("entailment", 0)
        if not ("entailment" in labels and (layers := _entailment_layers(backbone))):
            width, self.entailment = encoder.hidden_width, 0
            layers = nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 2)
        self.head = nn.Sequential(*layers).to(encoder.device)

    def forward(self, pairs: Sequence[Pair]) -> Tensor:
        """For each pair, the log-odds of entailment against all other labels together."""
        encoder = self.encoder
        tokens = encoder.tokenizer(
            [tuple(encoder.wording(pair)) for pair in pairs],
            truncation=True,
            max_length=encoder.max_tokens,
            return_token_type_ids=True,
        )
        batch = pack(tokens["input_ids"], encoder.device)
        types = tokens["token_type_ids"] if self.has_token_types else None
        [states] = encoder.states(batch, token_types=types)
        logits = self.head(states[_starts(tokens["input_ids"], encoder.device)].float())
        others = torch.cat([logits[:, : self.entailment], logits[:, self.entailment + 1 :]], 1)
        return logits[:, self.entailment] - others.logsumexp(1)

    @torch.no_grad()
    def probabilities(self, pairs: Sequence[Pair]) -> Tensor:
        """The probability of entailment for any number of pairs."""
        step = INFERENCE_TOKENS[self.encoder.device.type] // USUAL_PAIR_TOKENS
        odds = [self(pairs[start : start + step]) for start in range(0, len(pairs), step)]
        return torch.cat(odds).double().sigmoid()

    @torch.no_grad()
    def mean_embeddings(self, texts: Sequence[str]) -> Tensor:
        """Return each text's mean word embedding, with unit length and on the CPU.

        This needs no forward pass, and finds neighbours better than an NLI model's last layer does.
        """
        rows, device = self.encoder.tokens(texts), self.encoder.device
        ids = to_device(list(chain(*rows)), device)
        table = self.encoder.model.get_input_embeddings().weight
        means = nn.functional.embedding_bag(ids, table, _starts(rows, device))
        return nn.functional.normalize(means.cpu())


def _starts(rows: Sequence[Tokens], device: torch.device) -> Tensor:
    """The index of each row's first token in a packed batch."""
    return to_device([0, *accumulate(map(len, rows[:-1]))], device)


def _entailment_layers(backbone: Backbone) -> tuple[nn.Module, ...] | None:
    """The backbone's classification head as a sequence of layers, or None if unrecognised."""
    stock = backbone.load_model("AutoModelForSequenceClassification")
    if hasattr(stock.classifier, "out_proj"):
        return stock.classifier.dense, nn.Tanh(), stock.classifier.out_proj
    if hasattr(stock, "pre_classifier"):
        return stock.pre_classifier, nn.ReLU(), stock.classifier
    pooler = getattr(stock.base_model, "pooler", None)
    return pooler and (pooler.dense, nn.Tanh(), stock.classifier)
