"""What a worker does with a job, here or on a cluster. Jobs and outcomes travel as pickles."""

import os
import pickle
import signal
import threading
import traceback
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from ensemble import warm_up
from ga.fitness import unwanted

CANCEL = b""
_warming = threading.Lock()


def perform(job: bytes, *arguments: object) -> bytes:
    """Call a pickled function. Gives its result and its error, pickled."""
    with _warming:
        warm_up()
    try:
        return pickle.dumps((pickle.loads(job)(*arguments), None))
    except Exception as error:
        error.add_note("".join(["In the worker:\n", *traceback.format_tb(error.__traceback__)]))
        return pickle.dumps((None, error))


def result_of(outcome: bytes) -> Any:
    result, error = pickle.loads(outcome)
    if error is not None:
        raise error
    return result


def settle(future: Future[Any], outcome: bytes | Exception) -> None:
    with suppress(InvalidStateError):  # it was cancelled
        try:
            if isinstance(outcome, Exception):
                raise outcome
            result = result_of(outcome)
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(result)


def work(descriptor: int) -> None:
    """A local worker's life, which ends with its pool's connection."""
    os.set_inheritable(descriptor, False)
    connection, jobs = Connection(descriptor), SimpleQueue[bytes]()

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                if (message := connection.recv_bytes()) == CANCEL:
                    unwanted.set()
                else:
                    unwanted.clear()
                    jobs.put(message)
        os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=listen, daemon=True).start()
    with suppress(ConnectionError):
        while True:
            connection.send_bytes(perform(jobs.get()))
