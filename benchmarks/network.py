"""The bytes and the round trips of each boosted tree, between hosts with a delay on their links.

    sudo python -m benchmarks.network --workers 6 --leaves 31 255

It needs Linux, root and iproute2. Each worker gets a network namespace, and the client and the
scheduler share another. They reach only each other, and are removed afterwards. Not every kernel
has netem, so each host's link is a TUN device, and a process in between holds every packet back.
The rows are made up, and few, so that the time is mostly that of the messages.
"""

import argparse
import fcntl
import os
import select
import socket
import statistics
import struct
import subprocess
import sys
import time
from collections import deque
from contextlib import ExitStack
from functools import partial
from typing import Any

_TUNSETIFF, _IFF_TUN_NO_PI = 0x400454CA, 0x1001
_MTU = 65_000  # Large packets keep the process in between from being the limit.
_PORT = 8786


def address(host: int) -> str:
    return f"192.0.2.{host + 1}"  # A range that is kept for examples.


def ip(*arguments: Any) -> None:
    subprocess.run(["ip", *map(str, arguments)], check=True)


def carry_packets(options: argparse.Namespace) -> None:
    """Give each host a link, and deliver every packet after the delay."""
    links = {}
    for host in range(options.workers + 1):
        link, namespace = os.open("/dev/net/tun", os.O_RDWR), f"{options.name}-{host}"
        fcntl.ioctl(link, _TUNSETIFF, struct.pack("16sH22x", b"link0", _IFF_TUN_NO_PI))
        ip("link", "set", "dev", "link0", "netns", namespace)
        ip("-n", namespace, "address", "add", f"{address(host)}/24", "dev", "link0")
        ip("-n", namespace, "link", "set", "dev", "link0", "mtu", _MTU, "up")
        ip("-n", namespace, "link", "set", "dev", "lo", "up")
        links[socket.inet_aton(address(host))] = link
    print("ready", flush=True)
    held: deque[tuple[float, int, bytes]] = deque()
    while True:
        wait = max(held[0][0] - time.monotonic(), 0) if held else None
        for link in select.select(list(links.values()), [], [], wait)[0]:
            packet = os.read(link, _MTU)
            if packet[0] >> 4 == 4 and packet[16:20] in links:  # IPv4, and for one of the hosts
                held.append((time.monotonic() + options.delay / 1000, links[packet[16:20]], packet))
        while held and held[0][0] <= time.monotonic():
            os.write(*held.popleft()[1:])


def link_bytes() -> tuple[int, int]:
    """Return what this host has sent and received."""
    import psutil

    return psutil.net_io_counters(pernic=True)["link0"][:2]


def load_part(n_rows: int, seed: int) -> Any:
    from benchmarks.dask_boosting import made_up
    from classwise.classifiers.trees.boosting.parts import Part

    return Part(*made_up(n_rows, seed))


def measure(options: argparse.Namespace) -> None:
    """Fit on the workers, and count from the end of the first tree to the end of the last."""
    from unittest.mock import patch

    import numpy as np
    from distributed import Client, LocalCluster

    from classwise import HistGradientBoostingClassifier
    from classwise.classifiers.trees.boosting.parts import Progress, fit_parts
    from classwise.classifiers.trees.boosting.parts.cluster import WorkerStores

    here = {"host": address(0), "scheduler_port": _PORT, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, silence_logs=40, **here) as cluster, Client(cluster) as client:
        client.wait_for_workers(options.workers, timeout=300)
        worker, pings = next(iter(client.nthreads())), []
        for _ in range(50):
            start = time.perf_counter()
            client.sync(client.rpc(worker).ping)
            pings.append(time.perf_counter() - start)
        print(f"A worker answers Dask's ping in {1000 * statistics.median(pings):.1f} ms.")
        loaders = [partial(load_part, options.rows, seed) for seed in range(options.workers)]
        for n_leaves in options.leaves:
            marks = []

            def mark(state: Progress, marks: list[Any] = marks) -> None:
                if state.rounds in (1, options.trees):
                    now, workers = time.perf_counter(), client.run(link_bytes)
                    counts = np.array([link_bytes(), *(workers[w] for w in sorted(workers))])
                    marks.append(
                        (time.perf_counter() if not marks else now, ask.call_count, counts)
                    )

            new = partial(HistGradientBoostingClassifier, early_stopping=False)
            model, alone = (new(max_iter=options.trees, max_leaf_nodes=n_leaves) for _ in range(2))
            with patch.object(
                WorkerStores, "ask", autospec=True, side_effect=WorkerStores.ask
            ) as ask:
                fit_parts(model, loaders, loaders[0]().X, 2, client=client, progress=mark)
            fit_parts(alone, loaders, loaders[0]().X, 2)
            seconds, trips, counts = (
                (b - a) / (options.trees - 1) for a, b in zip(*marks, strict=True)
            )
            (sent, received), workers = counts[0] / 1e6, counts[1:] / 1e6
            print(
                f"{n_leaves} leaves, a tree: {trips:.1f} round trips, {1000 * seconds:.0f} ms. "
                f"The client sends {sent:.3f} MB and receives {received:.1f}. A worker sends "
                f"{workers[:, 0].mean():.2f} MB, and receives at most {workers[:, 1].max():.2f}. "
                "The trees are those of one process: "
                f"{np.array_equal(model.predictor_.values, alone.predictor_.values)}."
            )


def run(options: argparse.Namespace) -> None:
    """Make the hosts, run the other two roles and the workers, and remove it all."""
    name = f"classwise-{os.getpid()}"
    this = [sys.executable, "-m", "benchmarks.network", *sys.argv[1:], "--name", name, "--role"]
    with ExitStack() as stack:

        def start(host: Any, *command: str, **streams: Any) -> subprocess.Popen[bytes]:
            process = subprocess.Popen(
                ["ip", "netns", "exec", f"{name}-{host}", *command], **streams
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        for host in ["links", *range(options.workers + 1)]:
            ip("netns", "add", f"{name}-{host}")
            stack.callback(ip, "netns", "delete", f"{name}-{host}")
        if not start("links", *this, "links", stdout=subprocess.PIPE).stdout.readline():
            sys.exit("The links could not be made.")
        worker = [sys.executable, "-m", "dask", "worker", f"tcp://{address(0)}:{_PORT}"]
        flags = ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--memory-limit", "0"]
        for host in range(1, options.workers + 1):
            start(host, *worker, "--host", address(host), *flags, stderr=subprocess.DEVNULL)
        sys.exit(start(0, *this, "client").wait())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=6)
    parser.add_argument("--rows", type=int, default=50_000, help="on each worker")
    parser.add_argument("--trees", type=int, default=21)
    parser.add_argument("--leaves", type=int, nargs="+", default=[31, 255])
    parser.add_argument("--delay", type=float, default=1.0, help="in milliseconds, each way")
    parser.add_argument("--role", help=argparse.SUPPRESS)
    parser.add_argument("--name", help=argparse.SUPPRESS)
    options = parser.parse_args()
    {None: run, "links": carry_packets, "client": measure}[options.role](options)


if __name__ == "__main__":
    main()
