"""The streams that are never tuned on. `python -m benchmarks streams` builds them."""
