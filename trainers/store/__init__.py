"""Persistence: atomic file storage, learned state, the cache and model folders."""
