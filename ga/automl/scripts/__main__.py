"""Answers problems, one a line, in a library's own environment. Nothing in this folder imports Surefoot."""

import importlib
import json
import os
import sys
import tempfile

import numpy as np


def main(name: str) -> None:
    # The libraries print, from C as well, and leave files where they run.
    with os.fdopen(os.dup(1), "w") as answers, tempfile.TemporaryDirectory() as folder:
        os.dup2(2, 1)
        os.chdir(folder)
        search = importlib.import_module(f"with_{name}").search
        for line in sys.stdin:
            problem = json.loads(line)
            choice = search(np.array(problem.pop("x")), np.array(problem.pop("y")), **problem)
            print(json.dumps(choice), file=answers, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
