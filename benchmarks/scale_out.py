"""The speed-up of a sweep and of shards on two cores, and what one camera costs.

STREAMLEARN_DATA=... python -m benchmarks.scale_out [sweep] [shards] [costs] [--seeds N] [--copies N] [--rounds N]
"""

import argparse
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import streamlearn as sl
from benchmarks.speed.timing import table
from streamlearn.wire.deliveries import LiveFrame
from streamlearn.wire.receiver import Receiver

SWEEP = """
seeds = {seeds}
pictures = []
learners = ["patch-som"]
data.source = "mnist"
grid.arguments.ridge = [0.01, 0.1]
"""
RATE, TAUGHT, LOAD, GROUP = 30, 0.05, 0.7, 100  # frames a second, their taught share, a core's use, a site


def command(cores, *arguments):
    """Run Python on so many cores: the seconds from start to exit, and what it printed."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env={name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")},
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    printed = process.communicate()[0]
    assert process.returncode == 0, printed
    return time.perf_counter() - began, printed


def speed_up(title, folder, rounds, *arguments):
    """Whole commands, taking turns. The result is where the last one wrote."""
    ways = {"one process, one core": (1, 1), "one process, two cores": (2, 1), "two workers": (2, 2)}
    seconds = {name: [] for name in ways}
    for _ in range(rounds):
        for name, (cores, workers) in ways.items():
            out = Path(tempfile.mkdtemp(dir=folder), "out")
            options = "--workers", workers, "--out", out
            seconds[name].append(command(cores, "-m", "streamlearn", *arguments, *options)[0])
    medians = {name: np.median(times) for name, times in seconds.items()}
    base = medians["one process, one core"]
    table(
        [title, "Seconds", "Speed-up"], [[name, f"{s:.1f}", f"{base / s:.2f}"] for name, s in medians.items()]
    )
    return out


def sweep(folder, args):
    (folder / "sweep.toml").write_text(SWEEP.format(seeds=args.seeds))
    speed_up(f"Sweep of {2 * args.seeds} runs", folder, args.rounds, "sweep", folder / "sweep.toml")


def shards(folder, args):
    """MNIST's training digits, `--copies` times over, as one IDX file."""
    X, y, _ = sl.open_source("mnist").read(0, 60_000)
    X, y = np.tile(X, (args.copies, 1, 1)), np.tile(np.uint8(y), args.copies)
    for name, array in (("images-idx3", X), ("labels-idx1", y)):
        header = np.array([0x800 + array.ndim, *array.shape], ">u4")
        (folder / f"many-{name}-ubyte").write_bytes(header.tobytes() + array.tobytes())
    out = speed_up(
        f"{len(X):,} digits in shards", folder, args.rounds, "shard", folder / "many-images-idx3-ubyte"
    )
    single = sl.PatchSOMClassifier(seed=0)
    single.learn_many(X, y)
    tests = sl.open_source("mnist:test").read(0, 2000).X
    ours, theirs = ([list(row.values()) for row in m.score_many(tests)] for m in (sl.load(out), single))
    print(f"Scores differ from one learner's by at most {np.abs(np.subtract(ours, theirs)).max():.0e}.\n")


def cpu(action, items):
    """Seconds of this process's CPU for each item."""
    began = time.process_time()
    for item in items:
        action(item)
    return (time.process_time() - began) / len(items)


def wire_cost(frames):
    """Both ends of a live frame and its answer, over TCP."""
    with sl.Publisher("tcp://127.0.0.1:*") as publisher, Receiver(publisher.endpoint) as receiver:

        def carry(x):
            publisher.send(x)
            while not (arrived := [item for item in receiver.poll() if isinstance(item, LiveFrame)]):
                pass
            receiver.answer(arrived[0], sl.Answer("desk", 1.0, False))

        carry(frames[0])
        return cpu(carry, frames)


def merge_cost(folder, pool, frames):
    """Seconds for each camera that went on from a pool."""
    cameras = [shutil.copy(pool, folder / f"camera-{number}") for number in range(10)]
    for number, camera in enumerate(cameras):
        with sl.Engine(camera) as engine:
            engine.teach(sl.Depth(np.roll(frames[0].array, 9 + 40 * number, 1), 5000), number)
    return cpu(lambda _: sl.merge([pool, *cameras], folder / "next"), [None]) / len(cameras)


def costs(folder, _):
    clip = sl.open_source(Path(os.environ["STREAMLEARN_DATA"], "tum_clip"), topic="depth")
    frames = [x for x, _ in clip] * 10
    with sl.Engine(folder / "camera", sl.warm_up(clip)) as engine:
        teach = cpu(lambda number: engine.teach(frames[number], number % 10), range(len(frames)))
        answer, small = cpu(engine.answer, frames), engine.look(frames[0])
    sl.merge(folder / "camera", folder / "pool")
    wire, merge = wire_cost(frames), merge_cost(folder, folder / "pool", frames)
    learner = "import sys, streamlearn as sl; e = sl.Engine(sys.argv[1]); e.answer(e.thumbnail(1))"
    status = command(1, "-c", f"{learner}; print(open('/proc/self/status').read())", folder / "camera")[1]
    memory, size = 1024 * int(status.split("VmHWM:")[1].split()[0]), (folder / "pool").stat().st_size
    table(
        ["Measured, for a 640 x 480 depth camera and the patch SOM", "Cost"],
        [
            ["Answering a frame", f"{1e3 * answer:.2f} ms of CPU"],
            ["Teaching a frame, journal included", f"{1e3 * teach:.2f} ms of CPU"],
            ["The wire, both ends", f"{1e3 * wire:.2f} ms of CPU"],
            [
                "A frame, whole and at the learner's size",
                f"{frames[0].array.nbytes:,} and {small.array.nbytes:,} B",
            ],
            ["A learner's process", f"{memory / 1e6:.0f} MB"],
            [
                "Its model, in memory and as a file",
                f"{engine.model.nbytes / 1e6:.1f} and {size / 1e6:.1f} MB",
            ],
            ["Merging one checkpoint that went on from a pool", f"{merge:.2f} s of CPU"],
        ],
    )
    cores = RATE * (wire + (1 - TAUGHT) * answer + TAUGHT * teach) / LOAD
    rows = {
        "Cores": lambda n: f"{math.ceil(n * cores):,}",
        "Memory, a process for each camera": lambda n: f"{n * memory / 1e9:,.0f} GB",
        "Network, if whole frames leave the cameras": lambda n: (
            f"{n * RATE * frames[0].array.nbytes / 125e6:,.0f} Gbit/s"
        ),
        "Network, if they are shrunk first": lambda n: f"{n * RATE * small.array.nbytes / 125e6:,.2f} Gbit/s",
        "Files moved in one pooling, there and back": lambda n: f"{2 * n * size / 1e9:,.1f} GB",
        "Pooling on one core": lambda n: f"{n * merge:,.0f} s",
        f"Pooling by sites of {GROUP}, a core each": lambda n: (
            f"{(GROUP + (n > GROUP) * n / GROUP) * merge:,.0f} s"
        ),
    }
    title = f"Estimate, at {RATE} frames a second, {TAUGHT:.0%} of them taught, and cores {LOAD:.0%} busy"
    table([title, "100 cameras", "10,000 cameras"], [[name, f(100), f(10_000)] for name, f in rows.items()])


def main():
    parts = {"sweep": sweep, "shards": shards, "costs": costs}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["shards", "costs"], help="sweep takes some minutes")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--copies", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=1)
    args = parser.parse_args()
    sl.PatchSOMClassifier()  # compiles the kernels before anything is timed
    for name in args.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), args)


if __name__ == "__main__":
    main()
