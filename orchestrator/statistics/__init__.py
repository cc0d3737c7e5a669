"""What a grid of methods, orders and seeds shows, and how sure that is."""

from orchestrator.statistics.study import analyse_study

__all__ = ["analyse_study"]
