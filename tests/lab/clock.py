"""Moves a child process's wall clock, by a small library that is loaded into it. It needs Linux and a C compiler."""

import functools
import subprocess
import sys
import time
from pathlib import Path

SOURCE = """
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
    long status = syscall(SYS_clock_gettime, clock, now);
    if (status == 0 && clock == CLOCK_REALTIME) now->tv_sec += atol(getenv("CLOCK_AHEAD"));
    return status;
}
"""


@functools.cache
def library() -> Path:
    path = Path(sys.prefix).parent / "clock.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-x", "c", "-o", path, "-"], input=SOURCE, text=True, check=True)
    return path


def variables(now: float) -> dict[str, str]:
    """With these in its environment, a process starts at `now`, in seconds since 1970."""
    return {"LD_PRELOAD": str(library()), "CLOCK_AHEAD": str(round(now - time.time()))}
