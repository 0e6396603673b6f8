import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamlearn import Depth, InputError
from streamlearn.core import threads
from streamlearn.frames.prepare import Format, choose_format, prepare, reduce
from tests import naive

sides = st.integers(1, 23)
seeded = settings(max_examples=60, deadline=None, derandomize=True)


@seeded
@given(sides, sides, sides, sides, st.booleans())
def test_pictures_are_averaged_by_area(rows, columns, height, width, colour):
    picture = np.random.default_rng(0).integers(0, 256, (rows, columns, 3)[: 2 + colour], np.uint8)
    target = Format("colour" if colour else "grey", height, width)
    prepared = prepare([picture], target)
    np.testing.assert_allclose(prepared[0], naive.area_mean(picture, height, width) / 255, atol=1e-6)
    np.testing.assert_allclose(prepare([picture / 255], target), prepared, atol=1e-6)
    np.testing.assert_array_equal(prepare(np.stack([picture] * 2), target)[1:], prepared)
    np.testing.assert_array_equal(prepare([reduce(picture, target)], target), prepared)


@seeded
@given(sides, sides, sides, sides, st.sampled_from(["<u2", ">u2", "f4", "f8", "i4"]))
def test_holes_never_enter_a_depth(rows, columns, height, width, dtype):
    rng = np.random.default_rng(1)
    values = rng.integers(500, 60_000, (rows, columns)).astype(dtype)
    holes = rng.random(values.shape) < 0.5
    marks = [0, 65535, np.nan, np.inf, -np.inf] if dtype[0] == "f" else [0, 65535]
    expected = naive.area_mean(np.where(holes, np.nan, values / 5000), height, width)[..., 0]
    values[holes] = rng.choice(marks, holes.sum())
    depth, target = Depth(values, units_per_metre=5000), Format("depth", height, width)
    np.testing.assert_array_equal(depth.holes, holes)
    np.testing.assert_allclose(reduce(depth, target).array, expected, rtol=1e-5)
    prepared = prepare([depth], target)
    np.testing.assert_allclose(prepared[0, ..., 0], np.where(expected > 0, 2 / (2 + expected), 0), rtol=1e-5)
    np.testing.assert_array_equal(prepare([reduce(depth, target)], target), prepared)


def test_the_scale_does_not_depend_on_the_frame():
    near, far = (Depth(np.full((4, 4), millimetres, np.uint16)) for millimetres in (2000, 6000))
    np.testing.assert_allclose(prepare([near, far], Format("depth", 1, 1)).ravel(), [0.5, 0.25])


def test_grey_and_colour_stand_in_for_each_other():
    green = np.zeros((2, 2, 3), np.uint8)
    green[..., 1] = 255
    np.testing.assert_allclose(prepare([green], Format("grey", 1, 1)), 0.587)
    np.testing.assert_allclose(prepare([green[..., 1]], Format("colour", 1, 1)).ravel(), [1, 1, 1])


def test_a_large_frame_is_capped_and_keeps_its_proportions():
    assert choose_format(Depth(np.ones((480, 640))), None, 32) == ("depth", 24, 32)
    assert choose_format(np.ones((9, 5, 3)), None, 32) == ("colour", 9, 5)
    assert choose_format(np.ones((9, 5)), (40, 50), 32) == ("grey", 40, 50)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (np.ones((4, 4), np.uint16), "units_per_metre"),
        (np.full((4, 4), 200.0), "divide it by 255"),
        (np.ones((4, 4, 4)), r"\(4, 4, 4\)"),
        (np.ones((4, 4), complex), "numbers"),
        ([[1, 2], [3]], "rectangular"),
        (np.broadcast_to(np.uint8(0), (10**5, 10**5)), "too large"),
        (Depth(np.ones((4, 4))), "cannot take a depth frame"),
    ],
)
def test_a_bad_frame_names_its_fault(frame, cause):
    with pytest.raises(InputError, match=cause):
        prepare([frame], Format("grey", 2, 2))


def test_an_8_bit_picture_is_not_depth():
    with pytest.raises(InputError, match="8-bit"):
        Depth(np.ones((4, 4), np.uint8))


def test_large_frames_on_several_threads_give_the_bits_of_one_at_a_time(monkeypatch):
    monkeypatch.setattr(threads, "THREADS", 3)
    rng = np.random.default_rng(0)
    pictures = rng.integers(0, 256, (20, 480, 640, 3), np.uint8)
    depths = [Depth(frame) for frame in rng.integers(0, 4000, (20, 480, 640), np.uint16)]
    for X, target in ((pictures, Format("colour", 24, 32)), (depths, Format("depth", 24, 32))):
        np.testing.assert_array_equal(prepare(X, target), [prepare([x], target)[0] for x in X])
    with pytest.raises(InputError, match="cannot take a picture"):
        prepare([*depths, pictures[0]], Format("depth", 24, 32))
