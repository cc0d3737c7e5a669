"""Randomly initialised backbones, for tests and speed benchmarks that download nothing."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from tokenizers.trainers import BpeTrainer

from trainers.training import seeded

CAUSAL = ("gpt2", "llama", "qwen3", "gemma2", "gemma3_text", "gpt_neox", "opt")
TINY = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
PROMPT_WORDS = (
    'For an utterance from the task, "" has the following intent. In the task, if there are any '
    'slots and values, what are they in this sentence: ""? Answer: No slot in this sentence.'
)


def make_backbone(folder: Path, architecture: str, texts: Iterable[str], **config: Any) -> str:
    """Save a random model in `folder`, with a tokenizer trained on `texts`, and return the path.

    The model is tiny unless `config` overrides its sizes.
    """
    causal = architecture in CAUSAL
    tokenizer = _tokenizer([*texts, *[PROMPT_WORDS] * 9], causal, config.get("vocab_size", 1000))
    config = {**TINY, "vocab_size": len(tokenizer), "max_position_embeddings": 256, **config}
    if architecture != "gpt2":
        config.setdefault("intermediate_size", 4 * config["hidden_size"])
    if architecture.startswith(("llama", "qwen", "gemma")):
        config.setdefault("num_key_value_heads", config["num_attention_heads"] // 2)
        config.setdefault("head_dim", config["hidden_size"] // config["num_attention_heads"])
    settings = transformers.AutoConfig.for_model(
        architecture, bos_token_id=0, pad_token_id=1, eos_token_id=2, **config
    )
    auto = transformers.AutoModelForCausalLM if causal else transformers.AutoModel
    transformers.logging.disable_progress_bar()
    with seeded(0, architecture, "backbone"):
        auto.from_config(settings, dtype=torch.float32).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def _tokenizer(texts: list[str], causal: bool, size: int) -> Any:
    """Train a byte-level BPE tokenizer, which can encode any text."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = BpeTrainer(
        vocab_size=size,
        special_tokens=["<s>", "<pad>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    if not causal:
        tokenizer.post_processor = processors.TemplateProcessing(
            "<s> $A </s>", "<s> $A </s> $B </s>", [("<s>", 0), ("</s>", 2)]
        )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", pad_token="<pad>", eos_token="</s>"
    )
