"""The whole speed benchmark: the learners on one thread and on all cores, then latency and growth."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

THREAD_VARIABLES = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def measure(args: argparse.Namespace) -> None:
    """Thread counts are read when the libraries load, so each count gets a process of its own."""
    import cv2

    import streamlearn as sl
    from benchmarks.speed import latency, learners

    cv2.setNumThreads(args.threads)
    data = os.environ.get("STREAMLEARN_DATA")
    digits = sl.open_source(Path(data) / "mnist" / "train-images-idx3-ubyte.gz" if data else "digits")
    print(f"{args.threads} thread(s), {len(digits):,} digits, medians of {args.rounds} rounds\n", flush=True)
    learners.report(digits, args.rounds, args.only)
    if args.threads == 1 and (not args.only or "latency" in args.only):
        latency.steps(digits)
        latency.preparation(args.rounds)
        latency.start_up(args.rounds)
        latency.growth()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="any of deep-som, reservoir, patch-som, rls and latency")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, help="by default 1, and then all cores")
    args = parser.parse_args()
    if args.threads and all(os.environ.get(name) == str(args.threads) for name in THREAD_VARIABLES):
        measure(args)
        return
    for threads in [args.threads] if args.threads else sorted({1, os.cpu_count() or 1}):
        command = [sys.executable, "-m", "benchmarks.speed", *sys.argv[1:], f"--threads={threads}"]
        subprocess.run(command, env=os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads)), check=True)


if __name__ == "__main__":
    main()
