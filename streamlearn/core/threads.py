"""Block work on several cores: kernels release the GIL, and plain threads share out their ranges.

There are as many threads as `NUMBA_NUM_THREADS` says, by default one for each core that the process may use.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from queue import Queue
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


def relay(work: Callable[[Job, int], object], jobs: Sequence[Job], stages: int) -> None:
    """Pass each job through `work(job, stage)` for every stage, with a thread for each stage.

    A stage takes its jobs in order, and runs at most a few ahead of the next.
    """
    if stages == 1 or len(jobs) == 1 or stages > THREADS:
        for job in jobs:
            for stage in range(stages):
                work(job, stage)
        return
    lines: list[Queue[bool]] = [Queue(4) for _ in range(stages - 1)]

    def run(stage: int) -> None:
        """Whatever fails, each job is taken and passed on, so that no other stage waits for ever."""
        failure: BaseException | None = None
        for job in jobs:
            sound = (stage == 0 or lines[stage - 1].get()) and failure is None
            try:
                if sound:
                    work(job, stage)
            except BaseException as error:
                failure, sound = error, False
            if stage < stages - 1:
                lines[stage].put(sound)
        if failure:
            raise failure

    # Threads of their own: in the shared pool, the stages of two learners could wait for each other.
    with ThreadPoolExecutor(stages) as pool:
        for finished in [pool.submit(run, stage) for stage in range(stages)]:
            finished.result()
