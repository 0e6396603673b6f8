import os
import signal
import threading
from contextlib import ExitStack

import cv2
import numpy as np
import pytest

import streamlearn as sl
from streamlearn.cli import main
from streamlearn.evaluation.progressive import Score, step
from streamlearn.fleet.pieces import Piece, divide
from streamlearn.sources.arrays import ArraySource
from streamlearn.wire.keys import make_keys
from tests.fleet.support import assert_same, taught
from tests.service.support import ANY_PORT, patch_som


def single(model, *sources):
    """What the service's loop makes of the sources, in one process."""
    for source in sources:
        for X, y, _ in source.blocks():
            step(model, X, y, Score())
    return model


def test_shards_cover_each_position_once():
    rng = np.random.default_rng(0)
    for _ in range(200):
        ends = np.sort(rng.integers(0, 20, (rng.integers(1, 5), 2))).tolist()
        pieces = [Piece(["a", "b"], str(number), False, *edges) for number, edges in enumerate(ends)]
        shards = [
            [(piece.stream, at) for piece in shard for at in range(piece.start, piece.stop)]
            for shard in divide(pieces, int(rng.integers(1, 9)))
        ]
        assert [place for shard in shards for place in shard] == [
            (piece.stream, at) for piece in pieces for at in range(piece.start, piece.stop)
        ]
        assert not shards or max(1, max(map(len, shards)) - 1) <= min(map(len, shards))


def test_a_folder_with_damaged_files_gives_the_single_process_model(digits, tmp_path, capsys):
    X, y = digits
    for number in range(300):
        (folder := tmp_path / "frames" / str(y[number])).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(folder / f"{number}.png", X[number])
        if number % 20 == 1:
            (folder / f"{number}.png").write_bytes(b"damaged")
    options = ["--set", "preset=small", "--workers", "1", "--shards", "7", "-o", str(tmp_path / "model")]
    assert main(["shard", str(tmp_path / "frames"), *options]) == 0
    printed = capsys.readouterr()
    assert "285 examples of 10" in printed.out and "15 samples could not be used" in printed.err
    model, expected = sl.load(tmp_path / "model"), single(patch_som(), sl.open_source(tmp_path / "frames"))
    assert_same(model, expected, X[-30:])
    assert model.classes == expected.classes


@pytest.mark.parametrize("count", [20, 48, 400])
def test_unlabelled_repeated_and_refused_frames_count_as_in_one_process(digits, count):
    frames = [digits[0][number % 90] for number in range(count)]
    frames[10::50] = [sl.Depth(np.full((28, 28), 900, np.uint16))] * len(frames[10::50])
    source = ArraySource(frames, [None if number % 7 < 3 else number % 5 for number in range(count)])
    start = patch_som()
    assert_same(sl.learn_shards(source, start, workers=1, shards=3), single(patch_som(), source), frames[:9])
    assert start.format is None


def test_pairs_go_through_a_reservoir_with_keys(tmp_path):
    make_keys(tmp_path, ["driver"], ["worker"])
    pairs = sl.open_source("digits", pairs="relations", limit=40)
    model = sl.learn_shards(
        pairs, "reservoir-dual", arguments={"units": 40}, workers=1, shards=3, keys=tmp_path
    )
    assert_same(model, single(sl.make_model("reservoir-dual", units=40, seed=0), pairs), pairs.read(0, 9).X)


def test_endpoints_are_learned_in_turn_and_each_stream_once(digits, tmp_path):
    X, y = digits
    parts = [slice(0, 30), slice(30, 200), slice(30, 200), slice(200, 260), slice(260, 300)]
    with ExitStack() as stack:
        publishers = [stack.enter_context(sl.Publisher(ANY_PORT)) for _ in parts]
        for publisher, part in zip(publishers, parts, strict=True):
            publisher.serve(ArraySource(X[part], y[part]), background=True)
        endpoints = [publisher.endpoint for publisher in publishers]
        options = {"workers": 1, "shards": 3}
        model = sl.learn_shards(model=patch_som(), endpoints=endpoints[:4], out=tmp_path / "model", **options)
        assert_same(model, taught(patch_som(), X[:260], y[:260]), X[-30:])
        model = sl.learn_shards(endpoints=endpoints, start=tmp_path / "model", **options)
        assert_same(model, taught(patch_som(), X[:300], y[:300]), X[-30:])


def test_a_killed_workers_shard_is_learned_again(digits, caplog):
    from joblib.externals.loky.backend.process import LokyProcess

    first = threading.Lock()

    class Fatal(ArraySource):
        block_size = 20

        def read(self, start, stop):
            if start == 200 and first.acquire(blocking=False):  # well into the first shard
                for worker in workers:
                    os.kill(worker.pid, signal.SIGKILL)
            return super().read(start, stop)

    X, y, workers, launch = digits[0][:600], digits[1][:600], [], LokyProcess.start
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LokyProcess, "start", lambda process: (launch(process), workers.append(process)))
        model = sl.learn_shards(Fatal(X, y), patch_som(), workers=2, shards=2)
    assert "a worker was lost" in caplog.text
    assert_same(model, taught(patch_som(), X, y), X[-30:])


def test_a_live_endpoint_is_refused_and_keeps_its_labels(digits):
    publisher = sl.Publisher(ANY_PORT)
    publisher.send(digits[0][0], "kept")
    with pytest.raises(sl.InputError, match="is live"):
        sl.learn_shards(model=patch_som(), endpoints=[publisher.endpoint])
    assert next(iter(sl.subscribe(publisher.endpoint)))[1] == "kept"
    publisher.close()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bind": "tcp://0.0.0.0:*"}, "not a loopback address"),
        ({"bind": "tcp://0.0.0.0:*", "open": True}, "own address"),
        ({"model": "deep-som"}, "cannot be merged"),
        ({"model": "reservoir-single"}, "takes pairs"),
        ({"arguments": {"forgetting": 0.99}}, "forget"),
        ({"source": np.ones((3, 8, 8))}, "nothing was learned"),
        ({"source": "simulated-camera"}, "record it first"),
        ({"source": None}, "a source or endpoints"),
        ({"shards": 0}, "shards must be"),
        ({"out": __file__}, "never replaced"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(sl.InputError, match=cause):
        sl.learn_shards(**{"source": "digits", **options})


def test_an_endpoint_that_serves_nothing_is_given_up():
    with (
        sl.Publisher(ANY_PORT) as idle,
        pytest.raises(sl.InputError, match=f"nothing came from {idle.endpoint}"),
    ):
        sl.learn_shards(endpoints=[idle.endpoint], patience=0.2)
