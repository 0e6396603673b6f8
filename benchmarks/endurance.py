"""Long runs of `streamlearn learn` with the deep SOM: python benchmarks/endurance.py [small] [large] [--scale X]

small: ten million digits from a lossless publisher.
large: 100,000 live 640x480 depth frames, a tenth of them labelled, between two network namespaces that are
made for the run and removed after it. It needs root, ip and nft. On the way come the FAULTS below.

Memory is the resident size of each process: the median from 10% to 20% of the run, against the last 10%.
The exit status is 1 if it grew by more than 5%, a weight is not finite, or a count is wrong.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np
from wire import full_size_scenes

import streamlearn as sl
from streamlearn.frames import Block, Seekable

CAMERA = "tcp://192.0.2.1:5555"  # exists only inside the run's own namespaces
PARTITION_SECONDS = 15
CAMERA_LIVES = (0.0, 0.3, 0.45, 1.0)  # the camera is killed and restarted at the inner ones
FAULTS = [
    (0.22, "kill the learner"),
    (0.26, "lose 1% of packets"),
    (0.28, "kill the learner"),
    (0.33, "mend the network"),
    (0.37, "partition"),
    (0.41, "kill the learner"),
    (0.49, "kill the learner"),
    (0.60, "lose 1% of packets"),
    (0.65, "mend the network"),
    (0.75, "partition"),
]


class Repeated(Seekable):
    """The bundled digits over and over. It prints how far it has been read."""

    block_size = 1000
    stream_id = "repeated digits"

    def __init__(self, count):
        self.count, self.digits = count, sl.open_source("digits", limit=4000).read(0, 4000)

    def __len__(self):
        return self.count

    def read(self, start, stop):
        if start % 10_000 == 0:
            print(start, flush=True)
        span = slice(start % 4000, start % 4000 + stop - start)
        return Block(self.digits.X[span].copy(), self.digits.y[span])


def serve_digits(count):
    with sl.Publisher("tcp://127.0.0.1:*") as publisher:
        print(publisher.endpoint, flush=True)
        publisher.serve(Repeated(count))


def be_a_camera(first, stop, total):
    """Send as fast as answers come back, and at 30 frames a second while none do."""
    scenes = full_size_scenes(23)
    with sl.Publisher(CAMERA, open=True) as publisher:
        publisher.wait_for_learners()
        answered = 0
        for index in range(first, stop):
            x, y = scenes[index % len(scenes)]
            number = publisher.send(x, y if index % 20 == 19 else None)
            if index % 20 == 14:
                publisher.label(number - 5, scenes[(index - 5) % len(scenes)][1])
            while (answers := publisher.predictions(1 / 30)) and answers[-1].number != number:
                pass
            answered += bool(answers)
            if index % 100 == 0:
                print(index, flush=True)
        publisher.flush()
        print(
            f"frames {first:,} to {stop:,}: {answered:,} answered within 33 ms", file=sys.stderr, flush=True
        )
        if stop < total:
            os.kill(os.getpid(), signal.SIGKILL)
        publisher.close(finished=True)


def start(stack, *arguments, inside=None):
    prefix = ["ip", "netns", "exec", inside] if inside else []
    child = subprocess.Popen(
        [*prefix, sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True
    )
    stack.enter_context(child)
    stack.callback(child.kill)
    return child


def learn(stack, endpoint, folder, *options, inside=None):
    files = ("--checkpoint", folder / "model", "--json", folder / "summary.json")
    command = ("-m", "streamlearn", "learn", endpoint, "--model", "deep-som", "--seed", 0)
    return start(stack, *command, *files, *options, inside=inside)


def resident(child):
    return int(Path(f"/proc/{child.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def finite(node):
    if isinstance(node, dict | list):
        return all(map(finite, node.values() if isinstance(node, dict) else node))
    return not isinstance(node, np.ndarray | float) or bool(np.isfinite(node).all())


def verdict(folder, sizes, frames, labels):
    """Print the figures, and say whether they pass. `sizes` has (share done, publisher's MB, learner's MB)."""
    summary, sizes = json.loads((folder / "summary.json").read_text()), np.array(sizes)
    print({key: summary[key] for key in ("samples", "dropped", "learned", "rejected", "accuracy")})
    checks = {
        f"processed + dropped = {frames:,}": summary["samples"] + summary["dropped"] == frames,
        f"learned = {labels:,}": summary["learned"] == labels,
        "all weights finite": finite(sl.load(folder / "model").snapshot()),
    }
    for column, name in enumerate(("publisher", "learner"), 1):
        early, late = (
            np.median(sizes[(sizes[:, 0] >= a) & (sizes[:, 0] < a + 0.1), column]) for a in (0.1, 0.9)
        )
        figures = (
            f"{early:.1f} MB to {late:.1f} MB ({late / early - 1:+.1%}), peak {sizes[:, column].max():.1f} MB"
        )
        checks[f"{name}: {figures}"] = late <= 1.05 * early
    for text, passed in checks.items():
        print("ok    " if passed else "FAILED", text)
    return all(checks.values())


def small(folder, stack, scale):
    count, sizes = round(1000 * scale) * 10_000, []
    publisher = start(stack, __file__, "--digits", count)
    learner = learn(stack, publisher.stdout.readline().strip(), folder)
    for _ in range(count // 10_000):
        sizes.append((int(publisher.stdout.readline()) / count, resident(publisher), resident(learner)))
    return learner.wait() == 0 and verdict(folder, sizes, count, count)


@contextmanager
def two_machines():
    """Two namespaces joined by a veth pair, with no route to anything else."""
    names = [f"streamlearn-{os.getpid()}-{side}" for side in ("camera", "learner")]
    with ExitStack() as stack:
        for name in names:
            subprocess.run(["ip", "netns", "add", name], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", name], check=True)
        commands = [f"-n {names[0]} link add wire type veth peer name wire netns {names[1]}"]
        for host, name in enumerate(names, 1):
            commands += [f"-n {name} address add 192.0.2.{host}/24 dev wire", f"-n {name} link set wire up"]
        for command in commands:
            subprocess.run(["ip", *command.split()], check=True)
        yield names


def lose(machines, percent):
    """Drop this share of the IP packets that reach each machine."""
    rule = "drop" if percent == 100 else f"numgen random mod 100 < {percent} drop" if percent else ""
    rules = f"flush ruleset\ntable ip faults {{\nchain arriving {{\ntype filter hook input priority 0\n{rule}\n}}\n}}\n"
    for name in machines:
        subprocess.run(["ip", "netns", "exec", name, "nft", "-f", "-"], input=rules, text=True, check=True)


def large(folder, stack, scale):
    total, sizes, faults, mending = round(50 * scale) * 2000, [], list(FAULTS), None
    machines = stack.enter_context(two_machines())
    learner = learn(stack, CAMERA, folder, "--open", inside=machines[1])
    edges = [round(share * total) for share in CAMERA_LIVES]
    for first, stop in pairwise(edges):
        camera = start(stack, __file__, "--camera", first, stop, total, inside=machines[0])
        for line in camera.stdout:
            done = int(line) / total
            sizes.append((done, resident(camera), resident(learner)))
            if learner.poll() is not None:
                return False
            if faults and done >= faults[0][0] and not (mending and mending.is_alive()):
                fault = faults.pop(0)[1]
                print(f"frame {int(line):,}: {fault}", flush=True)
                if fault == "kill the learner":
                    learner.kill(), learner.wait()
                    learner = learn(stack, CAMERA, folder, "--open", inside=machines[1])
                elif fault == "partition":
                    lose(machines, 100)
                    mending = threading.Timer(PARTITION_SECONDS, lose, (machines, 0))
                    mending.start()
                    stack.callback(mending.cancel)
                else:
                    lose(machines, 1 if fault.startswith("lose") else 0)
        if camera.wait() != (0 if stop == total else -signal.SIGKILL):
            return False
    return learner.wait() == 0 and not faults and verdict(folder, sizes, total, total // 10)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["small", "large"])
    parser.add_argument("--scale", type=float, default=1.0, help="run this share of the frames")
    parser.add_argument("--digits", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--camera", type=int, nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.digits or args.camera:
        sys.exit(serve_digits(args.digits) if args.digits else be_a_camera(*args.camera))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the namespaces are removed
    passed = True
    for part in args.parts:
        with tempfile.TemporaryDirectory() as scratch, ExitStack() as cleanup:
            began = time.monotonic()
            passed &= {"small": small, "large": large}[part](Path(scratch), cleanup, args.scale)
            print(f"{part}: {time.monotonic() - began:.0f} s", flush=True)
    sys.exit(not passed)
