from collections import Counter

import numpy as np
import pytest
from scipy import ndimage

import streamlearn as sl
from streamlearn.sources.arrays import ArraySource
from streamlearn.sources.pairs import RELATIONS, make_pairs


@pytest.fixture(scope="module")
def digits():
    return sl.open_source("digits")


def blurred(image):
    return ndimage.uniform_filter(image.astype(float), 6, mode="reflect")


def zoomed(image):
    return ndimage.zoom(image.astype(float), 2, order=1, grid_mode=True, mode="nearest")[14:42, 14:42]


@pytest.mark.parametrize(
    ("relation", "reference"),
    [
        ("same", np.copy),
        ("different", np.copy),
        ("rotated", np.rot90),
        ("zoomed", zoomed),
        ("blurred", blurred),
        ("blurred+rotated", lambda image: blurred(np.rot90(image))),
        ("different+zoomed", zoomed),
    ],
)
def test_relations_match_their_definitions(digits, relation, reference):
    pairs = make_pairs(digits, [relation], 40, classes=[6, 7, 8, 9])
    for ((first, second), label), members in zip(pairs, pairs.members, strict=True):
        (a, class_a), (b, class_b) = (pairs.base[member] for member in members)
        assert label == relation and members[0] != members[1] and {class_a, class_b} <= {6, 7, 8, 9}
        assert (class_a != class_b) == ("different" in relation)
        assert np.array_equal(first, a)
        assert np.abs(second.astype(float) - reference(b)).max() <= 1


@pytest.mark.parametrize(("dtype", "level"), [(np.uint8, 100), (np.float32, 0.5)])
def test_noise_reaches_a_fifth_of_the_first_images_peak(dtype, level):
    X = make_pairs(ArraySource(np.full((4, 28, 28), level, dtype), [0] * 4), ["noise"], 9).read(0, 9).X
    noise = X[:, 1] / level - 1
    assert X.dtype == dtype and len({image.tobytes() for image in noise}) == 9
    assert [noise.min(), noise.mean(), noise.max()] == pytest.approx([0, 0.1, 0.2], abs=0.003)


def test_a_position_gives_the_same_pair_however_it_is_reached(digits):
    pairs, again = (make_pairs(digits, "relations", 250, seed=3) for _ in range(2))
    whole = pairs.read(0, 250)
    assert whole.X.shape == (250, 2, 28, 28) and Counter(whole.y) == dict.fromkeys(RELATIONS, 50)
    assert np.array_equal(again.take(range(249, -1, -1)).X[::-1], whole.X)
    assert all(np.array_equal(again[index][0], whole.X[index]) for index in range(0, 250, 7))
    assert pairs.stream_id == again.stream_id != make_pairs(digits, "relations", 250, seed=4).stream_id


def test_same_scene_frames_are_at_most_ten_apart():
    pairs = make_pairs(sl.open_source("simulated"), "scenes", 4000)
    same, scenes = np.array(pairs.labels) == "same", pairs.members // 100
    assert np.array_equal(scenes[:, 0] == scenes[:, 1], same) and same.sum() == 2000
    assert set(np.diff(pairs.members[same]).ravel()) == set(range(-10, 11)) - {0}


@pytest.mark.parametrize("relation", ["rotated", "zoomed", "blurred", "rotated+zoomed+blurred"])
def test_transforms_never_blend_a_hole_into_a_depth(relation):
    frames = np.random.default_rng(0).choice(np.array([0, 65535, 2000, 2000], np.uint16), (2, 20, 30))
    (_, second), _ = make_pairs(ArraySource(frames, "aa", units_per_metre=5000), [relation])[0]
    assert second.shape == (20, 30) and 0.3 < second.holes.mean() < 0.7
    assert np.allclose(second.metres()[~second.holes], 0.4)


@pytest.mark.parametrize(
    ("labels", "task", "message"),
    [
        (None, "same", "no labels"),
        ("aaa", "same", "two classes"),
        ("abc", "rotation", "two frames"),
        ("aab", "relation", "did you mean 'relations'"),
        ("aab", ["rotate+blurred"], "did you mean 'rotated'"),
    ],
)
def test_impossible_pairs_are_refused(labels, task, message):
    with pytest.raises(sl.InputError, match=message):
        make_pairs(ArraySource(np.zeros((3, 4, 4)), labels), task)
