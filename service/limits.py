"""The limits of the HTTP edge. docs/api.md lists them with the rest of the product's."""

MAX_URL_BYTES = 65_535
"""The most that httptools parses."""
MAX_HEAD_BYTES = 2**20
MAX_BODY_BYTES = 32 * 2**20
MAX_HELD_BYTES = 2 * MAX_BODY_BYTES
"""The bodies that one route holds at once."""
SMALL_BODY_BYTES = 32 * 2**10
"""A body up to this size is taken however much is held, so large requests cannot shut out small ones."""
MAX_SEPARATORS = 2_000_000
MAX_BRACKETS = 1_000_000
MAX_ROWS = 100_000
"""The rows or events of a request."""
MAX_ANSWER_CELLS = 5_000_000
"""Rows, times the model's features and classes: even an empty row's answer names each of them."""
MAX_NAME_CHARACTERS = 100_000_000
"""In the rows to predict, sent or missing. Each value under a nested field repeats that field's name."""
LISTED_REJECTIONS = 1_000

STALL_SECONDS = 10
UPLOAD_SECONDS = 120
DRAIN_SECONDS = 5
LEARNER_SECONDS = 20
"""For the last checkpoint. With the drain, it is short of the 30 after which Kubernetes kills."""
EXIT_SECONDS = 27
"""The most that a stop takes, from the signal to the exit."""
