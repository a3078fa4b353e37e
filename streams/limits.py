"""How large the parts of an event may be. Each limit is above real use, and ignored fields do not count."""

MAX_FEATURES = 1_000
MAX_DEPTH = 32
"""Levels of objects and arrays in a row."""
MAX_NAME_LENGTH = 1_000
"""Characters in a feature's dotted name, an id, a key or a class."""
MAX_TEXT_LENGTH = 100_000

# A few bytes of Avro can stand for any number of values, so these two count ignored fields too.
MAX_AVRO_DEPTH = 64
MAX_AVRO_VALUES = 200_000
