"""Methods that write intents or slots with a causal language model: DCL and its baselines."""
