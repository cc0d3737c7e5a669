"""Pretrained backbones, run without padding, and the modules that tune them."""
