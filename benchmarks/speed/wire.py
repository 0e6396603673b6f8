"""The cost of the wire, with both ends on this machine.

The digits are MNIST if STREAMLEARN_DATA is set, and otherwise the bundled sample, repeated.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import zmq

import streamlearn as sl
from benchmarks.speed.timing import summary, table

LOOPBACK = "tcp://127.0.0.1"
DIGITS = 600_000
PAUSES = (0.033, 0.001, 0)  # seconds before each frame: a camera's, and ones that leave the caches warm
ECHO = """
import sys, zmq
socket = zmq.Context().socket(zmq.DEALER)
socket.connect(sys.argv[1])
while True:
    socket.recv(copy=False)
    socket.send(b"label")
"""
IMAGEZMQ_SENDER = """
import sys, imagezmq, streamlearn as sl
sender = imagezmq.ImageSender(sys.argv[1])
for x, y in sl.open_source("digits"):
    sender.send_image(int(y), x)
"""


@contextmanager
def process(*arguments):
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


def write_digits(folder):
    """An IDX file of a few seconds' work, so that the first block's delay does not decide the rate."""
    X, y, _ = sl.open_source("mnist" if os.environ.get("STREAMLEARN_DATA") else "digits").read(0, DIGITS)
    images, labels = np.resize(X, (DIGITS, 28, 28)), np.resize(np.array(y, np.uint8), DIGITS)
    for name, array in (("train-images-idx3-ubyte", images), ("train-labels-idx1-ubyte", labels)):
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        (folder / name).write_bytes(header + array.tobytes())
    return folder / "train-images-idx3-ubyte"


def rate_in_process(path):
    model, blocks = sl.make_model("deep-som", seed=0), list(sl.open_source(path).blocks())
    start = time.perf_counter()
    for X, y, _ in blocks:
        model.predict_learn_many(X, y)
    return DIGITS / (time.perf_counter() - start)


def rate_over_wire(path):
    written = path.with_name("summary.json")
    with process("-m", "streamlearn", "publish", path, "--bind", f"{LOOPBACK}:*") as publisher:
        endpoint = publisher.stdout.readline().split()[-1]
        options = ("--model", "deep-som", "--seed", 0, "--json", written)
        with process("-m", "streamlearn", "learn", endpoint, *options) as learner:
            assert learner.wait() == 0
    result = json.loads(written.read_text())
    assert result["learned"] == DIGITS
    return DIGITS / result["seconds"]


def rate_of_imagezmq_and_minisom(count=2000):
    import imagezmq
    from minisom import MiniSom

    fields = [MiniSom(6, 6, 196, random_seed=seed) for seed in range(4)]
    top = MiniSom(20, 20, 4 * 36, random_seed=4)
    with imagezmq.ImageHub(f"{LOOPBACK}:*") as hub:
        hub.zmq_socket.linger = 0
        with process("-c", IMAGEZMQ_SENDER, hub.zmq_socket.last_endpoint.decode()):
            hub.zmq_socket.poll()
            start = time.perf_counter()
            for step in range(count):
                _, image = hub.recv_image()
                hub.send_reply()
                quarters = (image / 255).reshape(2, 14, 2, 14).swapaxes(1, 2).reshape(4, 196)
                code = np.zeros((4, 6, 6))
                for field, quarter, activity in zip(fields, quarters, code, strict=True):
                    winner = field.winner(quarter)
                    field.update(quarter, winner, step, count)
                    activity[winner] = 1
                top.update(code.ravel(), top.winner(code.ravel()), step, count)
            return count / (time.perf_counter() - start)


def rate(rounds, folder):
    path = write_digits(folder)
    runs = [
        (rate_over_wire(path), rate_in_process(path), rate_of_imagezmq_and_minisom()) for _ in range(rounds)
    ]
    names = ("`publish` to `learn`", "The same blocks in one process", "imagezmq feeding MiniSom")
    rates = dict(zip(names, np.transpose(runs), strict=True))
    ours = np.median(rates[names[0]])
    rows = [[name, summary(values), f"{ours / np.median(values):.2f}x"] for name, values in rates.items()]
    table(["Deep SOM on digits", "Digits a second", "The wire against it"], rows)


def microseconds(step, frames, pause, count=12):
    """The median time of a step, once the first few have settled the caches."""
    times = []
    for index in range(count):
        time.sleep(pause)
        start = time.perf_counter()
        step(frames[index % len(frames)])
        times.append(time.perf_counter() - start)
    return 1e6 * np.median(times[count // 4 :])


def full_size_scenes(count):
    """Frames of the simulated depth camera, enlarged to 640x480, with their labels."""
    scenes = list(sl.open_source("simulated", shuffle=0, limit=count))
    height, width = scenes[0][0].shape
    pixels = np.ix_(np.arange(480) * height // 480, np.arange(640) * width // 640)
    return [(sl.Depth(x.array[pixels], x.units_per_metre), y) for x, y in scenes]


def latency(rounds, folder, name):
    """A depth frame from `Publisher.send` to its prediction, by turns with a bare round trip and the step."""
    taught = full_size_scenes(200)
    frames, model = [x for x, _ in taught[:8]], sl.make_model(name, seed=0)
    model.learn_many(*zip(*taught, strict=True))
    with (
        sl.Publisher(f"{LOOPBACK}:*") as publisher,
        zmq.Context() as context,
        context.socket(zmq.DEALER) as bare,
        process("-c", ECHO, f"{LOOPBACK}:{bare.bind_to_random_port(LOOPBACK)}"),
        process(
            "-m", "streamlearn", "learn", publisher.endpoint, "--model", name, "--checkpoint", folder / name
        ),
    ):
        for x, y in taught:
            publisher.send(x, y)
        assert publisher.flush(120)
        publisher.predictions()

        def there_and_back(x):
            number = publisher.send(x)
            assert publisher.predictions(10)[-1].number == number

        def bare_round_trip(x):
            bare.send(x.array, copy=False)
            bare.recv()

        for index in range(500):  # while the publisher's ring grows, each copy waits for new pages
            there_and_back(frames[index % len(frames)])
        steps = (there_and_back, bare_round_trip, model.answer_one)
        for pause in PAUSES:
            turns = rounds * (6 if pause > 0.01 else 30)  # short and many, since the machine drifts
            times = np.transpose(
                [[microseconds(step, frames, pause) for step in steps] for _ in range(turns)]
            )
            ratio = np.median(times[0] / (times[1] + times[2]))
            yield [name, f"{1000 * pause:g}", *map(summary, times), f"{ratio:.2f}"]


def report(rounds):
    with tempfile.TemporaryDirectory() as scratch:
        rate(rounds, Path(scratch))
        rows = [row for name in ("patch-som", "deep-som") for row in latency(rounds, Path(scratch), name)]
    parts = ["`send` to prediction, µs", "Bare round trip, µs", "Step, µs", "Ratio to their sum"]
    table(["640x480 depth", "Pause, ms", *parts], rows)
