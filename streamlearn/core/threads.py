"""Block work on several cores: kernels release the GIL, and plain threads share out their ranges.

There are as many threads as `NUMBA_NUM_THREADS` says, by default one for each core that the process may use.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import chain
from typing import TypeVar

from numba import config

THREADS: int = config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
Job = TypeVar("Job")


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """One pool a process: threads do not survive a fork."""
    return ThreadPoolExecutor(max(1, THREADS - 1), thread_name_prefix="streamlearn")


def share(work: Callable[[int, int], object], count: int, grain: int) -> None:
    """Call `work(start, stop)` on ranges that cover `count` items, each starting at a multiple of `grain`.

    A grain should be worth at least 100 microseconds. A single one runs on the caller's thread alone.
    """
    grains = -(-count // grain)
    parts = min(THREADS, grains)
    if parts <= 1:
        work(0, count)
        return
    edges = [min(count, grains * part // parts * grain) for part in range(parts + 1)]
    others = [_pool(os.getpid()).submit(work, edges[i], edges[i + 1]) for i in range(1, parts)]
    try:
        work(0, edges[1])
    finally:
        wait(others)
    for other in others:
        other.result()


def relay(work: Callable[[Job, int], object], jobs: Iterable[Job], stages: int) -> None:
    """Pass each job through `work(job, stage)` for every stage. A stage takes its jobs in order, one at a time."""
    line: deque[Job | None] = deque([None] * stages, maxlen=stages)

    def run(start: int, stop: int) -> None:
        for stage in range(start, stop):
            if (job := line[stage]) is not None:
                work(job, stage)

    for job in chain(jobs, [None] * (stages - 1)):
        line.appendleft(job)
        share(run, stages, 1)
