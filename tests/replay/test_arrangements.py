from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import streamlearn as sl
from streamlearn.replay import schema
from streamlearn.replay.arrangements import lay_out
from streamlearn.replay.domains import domain
from streamlearn.replay.pool import load_pool

FRAMES = np.random.default_rng(0).integers(0, 256, (2500, 8, 8), np.uint8)
PLACE = {frame.tobytes(): place for place, frame in enumerate(FRAMES)}
LABELS = np.arange(2500) % 5
POOL = load_pool(schema.Data(source=(FRAMES, LABELS), split=schema.Split(by="time", test=0.2)), Path())


def laid_out(seed=0, test=None, **stream):
    layout = lay_out(POOL, schema.Stream(**stream), [schema.Test(**test or {})], seed)
    return layout, layout.stream.read(0, 10**6), layout.tests["test"].read(0, 10**6)


def places(X):
    return np.array([PLACE[np.ascontiguousarray(x).tobytes()] for x in X])


def test_each_pass_of_a_shuffle_has_every_training_frame_once():
    _, block, test = laid_out(samples=4000)
    first, second = places(block.X).reshape(2, -1)
    assert sorted(first) == sorted(second) == list(range(2000)) and (first != second).any()
    assert block.y == LABELS[places(block.X)].tolist()
    assert places(test.X).tolist() == list(range(2000, 2500))
    assert len(set(places(laid_out(replacement=True)[1].X))) < 1400
    assert places(laid_out(arrangement="ordered", samples=9)[1].X).tolist() == list(range(9))


def test_the_seed_alone_decides_the_stream():
    ids = [laid_out(seed, label_noise=0.1)[0].stream.stream_id for seed in (0, 0, 1)]
    assert ids[0] == ids[1] != ids[2]
    assert laid_out(label_noise=0.2)[0].stream.stream_id != ids[0]


def test_classes_and_examples_can_be_chosen():
    _, block, test = laid_out(classes=["1", 3], per_class=4)
    assert Counter(block.y) == {1: 4, 3: 4} and set(test.y) == {1, 3}


def test_classes_come_task_by_task():
    layout, block, _ = laid_out(arrangement="class-incremental", tasks=[[4, 0], [2], [1, 3]])
    assert layout.changes == [800, 1200]
    assert [set(part.tolist()) for part in np.split(np.array(block.y), layout.changes)] == [
        {4, 0},
        {2},
        {1, 3},
    ]
    orders = {tuple(dict.fromkeys(laid_out(seed, arrangement="class-incremental")[1].y)) for seed in range(4)}
    assert len(orders) > 1


def test_each_domain_is_taught_in_turn_and_all_are_tested():
    layout, block, test = laid_out(arrangement="domain-incremental", transform="rotation", steps=[0, 90])
    assert layout.changes == [1000]
    upright = [*block.X[:1000], *np.rot90(block.X[1000:], -1, (1, 2))]
    assert sorted(places(upright)) == list(range(2000))
    assert np.array_equal(test.X, [*FRAMES[2000:], *np.rot90(FRAMES[2000:], 1, (1, 2))])


def test_a_permutation_is_the_same_for_training_and_test():
    layout, block, test = laid_out(arrangement="domain-incremental", transform="permutation", steps=[0, 1])
    before, after = (frames.reshape(500, -1).T.tolist() for frames in np.split(test.X, 2))
    order = [before.index(pixel) for pixel in after]
    assert order != sorted(order) == list(range(64))
    assert np.array_equal(block.X[-1].ravel(), FRAMES[layout.stream.order[-1]].ravel()[order])


@pytest.mark.parametrize("transform", ["rotation", "permutation", "blur"])
def test_no_domain_blends_a_hole_into_a_depth(transform):
    depth = sl.Depth(np.where(FRAMES[0] < 80, 0, 2000).astype(np.uint16))
    metres = domain(transform, 3, (8, 8), 0)(depth).metres()
    assert np.isnan(metres).any() and metres[~np.isnan(metres)] == pytest.approx(2)


def test_labels_drift_at_once_or_gradually():
    _, block, test = laid_out(arrangement="abrupt-drift", transform="labels", steps=[0, 2])
    assert ((block.y - LABELS[places(block.X)]) % 5).tolist() == [0] * 1000 + [2] * 1000
    assert test.y == ((LABELS[2000:] + 2) % 5).tolist()
    _, block, _ = laid_out(arrangement="gradual-drift", transform="labels", steps=[0, 2], width=800)
    new = (block.y != LABELS[places(block.X)]).reshape(10, -1).mean(axis=1)
    assert new == pytest.approx([0] * 5 + [0.125, 0.375, 0.625, 0.875, 1], abs=0.08)


def test_noise_and_hidden_labels_touch_only_what_is_taught():
    layout, block, test = laid_out(label_noise=0.3, label_share=0.5)
    truth = layout.stream.truths(0, 2000)
    assert truth == LABELS[places(block.X)].tolist() and test.y == LABELS[2000:].tolist()
    shown = [label == true for label, true in zip(block.y, truth, strict=True) if label is not None]
    assert len(shown) == pytest.approx(1000, abs=70) and np.mean(shown) == pytest.approx(0.7, abs=0.05)


def test_pairs_keep_seen_and_unseen_classes_and_the_parts_apart():
    stream = {"arrangement": "pairs", "relations": "same", "classes": [0, 1, 2], "samples": 100}
    _, block, test = laid_out(test={"classes": [3, 4], "samples": 60}, **stream)
    taught, tested = (places(pairs.X.reshape(-1, 8, 8)) for pairs in (block, test))
    assert taught.max() < 2000 <= tested.min() and len(tested) == 120
    assert set(LABELS[taught]) == {0, 1, 2} and set(LABELS[tested]) == {3, 4}
    assert [label == "same" for label in test.y] == (LABELS[tested[::2]] == LABELS[tested[1::2]]).tolist()
