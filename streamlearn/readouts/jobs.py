"""Blocks of rows on their way through the factor, on one thread or several."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamlearn.core import threads
from streamlearn.core.simd import aligned_zeros
from streamlearn.readouts.factor import LINK_SCRATCH, TILE, pack, sweep
from streamlearn.readouts.held import as_queries

NOTHING = np.zeros((0, 0))
_THREAD_WORTHY = 4e6  # multiply-adds in one thread's share of a job
_ROWS = 64


class Job(NamedTuple):
    """Rows [first X] with targets Y. With `out`, `queries` are forecast before the rows go in."""

    first: np.ndarray
    X: np.ndarray
    Y: np.ndarray
    queries: np.ndarray = NOTHING
    out: np.ndarray | None = None


def plain_jobs(first: np.ndarray, X: np.ndarray, Y: np.ndarray) -> list[Job]:
    return [Job(first[i : i + _ROWS], X[i : i + _ROWS], Y[i : i + _ROWS]) for i in range(0, len(X), _ROWS)]


def threads_for(rows: float, factor: np.ndarray) -> int:
    """How many threads a job of so many rows can keep busy."""
    return max(1, min(threads.THREADS, int(2 * rows * factor.size / _THREAD_WORTHY)))


def run_jobs(
    factor: np.ndarray,
    tiles: int,
    all_tiles: int,
    jobs: list[Job],
    sign: float,
    finish: Callable[[Job, np.ndarray, np.ndarray, float], None],
) -> None:
    """Sweep jobs through the factor, and give each in order to `finish` with its queries and rows as swept.

    Each thread keeps to a band of tiles, and hands its job to the next.
    """
    if not jobs:
        return
    stages = min(len(jobs), threads_for(len(jobs[0].X), factor))
    edges = [0, *(round(tiles * math.sqrt(i / stages)) for i in range(1, stages)), all_tiles]

    def work(item: tuple[Job, list[np.ndarray]], stage: int) -> None:
        job, space = item
        if stage == 0:
            queries = aligned_zeros((len(job.queries), all_tiles * TILE), np.float64)
            as_queries(job.queries, job.first[0], queries)
            rows = pack(job.first, job.X, job.Y, tiles, all_tiles)
            space += queries, rows, np.empty(4 * tiles * TILE + LINK_SCRATCH)
        queries, rows, links = space
        origin = 0 if job.first[0] else int(rows.any(axis=(1, 2)).argmax())
        sweep(factor, tiles, queries, rows, links, sign, origin, edges[stage], edges[stage + 1])
        if stage == stages - 1:
            finish(job, queries, rows, sign)
            space.clear()

    threads.relay(work, [(job, []) for job in jobs], stages)
