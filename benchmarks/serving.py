"""Time one row through a model: in Python, and through a real server process on loopback.

    python -m benchmarks.serving MODEL DATA

Each request has one row of DATA, and each answer is checked against `predict_table`. The client
runs on the same machine. The exit status is 1 if a target is missed.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import classwise as cw

_LEAST_RATE, _MOST_SECONDS_A_ROW = 1_000, 0.001


@contextmanager
def serving(
    model: Path, environment: Mapping[str, str] | None = None
) -> Iterator[tuple[int, Path]]:
    """Run `classwise serve` on a free port, and yield the port and the file of all its output."""
    command = [sys.executable, "-m", "classwise", "serve", str(model), "--port", "0"]
    with (
        TemporaryDirectory() as folder,
        (log := Path(folder, "log")).open("wb") as file,
        subprocess.Popen(command, stdout=file, stderr=file, env=environment) as server,
    ):
        try:
            while not (ready := re.search(rb"Ready at http://127.0.0.1:(\d+) ", log.read_bytes())):
                if server.poll() is not None:
                    raise RuntimeError(log.read_text())
                time.sleep(0.05)
            yield int(ready[1]), log
        finally:
            server.terminate()


def _ask(port: int, bodies: list[bytes]) -> list[tuple[float, bytes]]:
    """Send each body in turn on one connection, and return its time and its answer."""
    results = []
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        for body in bodies:
            start = time.perf_counter()
            connection.request("POST", "/predict", body, {"Content-Type": "application/json"})
            answer = connection.getresponse().read()
            results.append((time.perf_counter() - start, answer))
    return results


def _is_same(answer: dict[str, Any], expected: dict[str, Any]) -> bool:
    """Sums in single precision may be ordered otherwise for one row than for many."""
    return all(
        abs(value - expected[name]) < 1e-5 if isinstance(value, float) else value == expected[name]
        for name, value in answer.items()
    )


def _rate(port: int, rows: list[Any], expected: list[Any], count: int, connections: int) -> float:
    bodies = [json.dumps([row], default=str).encode() for row in rows]
    shares = [list(islice(cycle(bodies), count // connections))] * connections
    start = time.perf_counter()
    with ThreadPoolExecutor(connections) as pool:
        results = list(pool.map(partial(_ask, port), shares))
    rate = sum(map(len, results)) / (time.perf_counter() - start)
    for result in results:
        for (_, answer), wanted in zip(result, cycle(expected)):
            if not _is_same(json.loads(answer)[0], wanted):
                sys.exit(f"The server answered {answer!r}, and predict gives {wanted}.")
    median, tail = 1e3 * np.quantile([t for result in results for t, _ in result], [0.5, 0.99])
    print(
        f"{connections:3} at once {rate:8,.0f} a second, median {median:.2f} ms, 99% {tail:.2f} ms"
    )
    return rate


def _seconds_a_row(model: Any, rows: list[Any], count: int) -> float:
    times = []
    for row in islice(cycle(rows), count):
        start = time.perf_counter()
        model.predict(row)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path, help="a model file of tables or texts")
    parser.add_argument("data", type=Path, help="a file of rows for it")
    parser.add_argument("--requests", type=int, default=3_000, help="how many, in each round")
    options = parser.parse_args()
    model = cw.load(options.model)
    rows = model.predict_table(options.data).select(model.feature_names_in_).head(1_000).to_dicts()
    expected = model.predict_table(rows).to_dicts()
    seconds = _seconds_a_row(model, rows, min(options.requests, 1_000))
    print(f"{model.trained.name}: model.predict takes {1e3 * seconds:.2f} ms a row")
    with serving(options.model) as (port, _):
        rates = [_rate(port, rows, expected, options.requests, n) for n in (1, 16)]
    return int(max(rates) < _LEAST_RATE or seconds > _MOST_SECONDS_A_ROW)


if __name__ == "__main__":
    sys.exit(main())
