"""Everlearn from Python."""
