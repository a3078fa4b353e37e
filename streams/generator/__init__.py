"""Synthetic regression streams with known drifts, as in section 5.1 of the paper."""

from streams.generator.recipe import Recipe
from streams.generator.stream import Stream

__all__ = ["Recipe", "Stream"]
