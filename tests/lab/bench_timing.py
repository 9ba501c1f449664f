"""Runs a command against a simulated lake, and measures its time, memory and requests."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass, replace

LATENCY = 0.02
TIME = "/usr/bin/time"  # GNU time: unlike a child of this process, its child does not inherit the lake's memory
PATIENCE = 1800
TIMED_OUT = 124  # the exit status of `timeout`


@dataclass
class Run:
    output: str
    seconds: float
    mib: float
    requests: dict
    cpu: float


def measure(label: str, command: list, endpoint: str, stdin: str = "", patience: float = PATIENCE, **variables) -> Run:
    """Raises TimeoutError if it takes more seconds than `patience`."""
    if not os.path.exists(TIME):
        sys.exit(f"measuring memory needs GNU time at {TIME}: install the package `time`")
    with tempfile.NamedTemporaryFile("r") as usage:
        timed = [TIME, "-qo", usage.name, "-f", "%U %S %M", "timeout", str(patience), *command]
        environment, started = os.environ | variables | {"AWS_ENDPOINT_URL": endpoint}, time.perf_counter()
        done = subprocess.run(timed, env=environment, input=stdin, capture_output=True, text=True)
        seconds = time.perf_counter() - started
        user, system, kib = map(float, usage.read().split())
    requests = json.load(urllib.request.urlopen(endpoint + "/lab/requests"))
    if done.returncode == TIMED_OUT:
        raise TimeoutError(f"{label:16} was stopped after {patience:.2f} s")
    if not done.stdout:
        sys.exit(f"{label} printed nothing: {' '.join(done.stderr.split())[-300:]}")
    line = f"{label:16} {seconds:7.2f} s  cpu {user + system:6.2f} s  {kib / 1024:6.0f} MiB  {requests}"
    print(line, file=sys.stderr)
    return Run(done.stdout, seconds, kib / 1024, requests, user + system)


def median(first: Run, again: Callable[[], Run], count: int | None = None) -> Run:
    """The run of median time, with the most memory of any. By default, short runs are repeated more."""
    count = count or (5 if first.seconds < 2 else 3 if first.seconds < 8 else 1)
    runs = [first, *(again() for _ in range(count - 1))]
    seconds = statistics.median_low(run.seconds for run in runs)
    return replace(next(run for run in runs if run.seconds == seconds), mib=max(run.mib for run in runs))
