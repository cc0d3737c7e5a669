"""Means, confidence intervals and paired tests for methods run over orders and seeds."""

from orchestrator.statistics.study import analyse_study

__all__ = ["analyse_study"]
