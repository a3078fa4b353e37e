"""The genetic search for a better ensemble."""

from ga.algorithm import Parameters, evolve
from ga.background import Searches
from ga.search import search

__all__ = ["Parameters", "Searches", "evolve", "search"]
