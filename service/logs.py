"""Logging, the same in the service and in its learner."""

import logging


def start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    # The client logs every retry of an outage that the learner reports once.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
