"""What a replay adds to a learner's own time, and what a second core gives a sweep.

python -m benchmarks.replay
"""

import os
import time
from collections.abc import Callable
from typing import Any

os.environ["NUMBA_NUM_THREADS"] = "1"  # so that the serial run has one core

import numpy as np

import streamlearn as sl

SAMPLES = 300_000


def seconds(work: Callable[..., object], *arguments: Any, **options: Any) -> float:
    began = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - began


def scenario(samples: int, seeds: int = 1, progressive: bool = False) -> dict[str, Any]:
    return {
        "seeds": seeds,
        "pictures": [],
        "data": {"source": "digits", "split": {"by": "time", "test": 0.02}},
        "stream": {"samples": samples},
        "measures": {"progressive": progressive},
        "learners": ["deep-som"],
    }


def main() -> None:
    sl.run_scenario(scenario(100, progressive=True), wire=True)
    X, y, _ = sl.open_source("digits").read(0, 5000)
    order = np.random.default_rng(0).integers(5000, size=SAMPLES)
    X, y = X[order], np.array(y)[order].tolist()
    times = {
        "learn_many alone": seconds(sl.DeepSOMClassifier(seed=0).learn_many, X, y),
        "replay, learning only": seconds(sl.run_scenario, scenario(SAMPLES)),
        "predict_learn_many alone": seconds(sl.DeepSOMClassifier(seed=0).predict_learn_many, X, y),
        "replay, all measures": seconds(sl.run_scenario, scenario(SAMPLES, progressive=True)),
        "the same over ZeroMQ": seconds(sl.run_scenario, scenario(SAMPLES, progressive=True), wire=True),
    }
    for name, taken in times.items():
        print(f"{name:26}{taken / SAMPLES * 1e6:6.2f} us a sample (deep SOM)")
    one, two = (seconds(sl.run_sweep, scenario(1_000_000, seeds=8), workers=workers) for workers in (1, 2))
    print(f"a sweep of 8 runs: {one:.1f} s with one worker, {two:.1f} s with two, {one / two:.2f}x")


if __name__ == "__main__":
    main()
