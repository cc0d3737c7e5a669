"""Methods that classify intents from an encoder's features: PLE, its baselines, and ours."""
