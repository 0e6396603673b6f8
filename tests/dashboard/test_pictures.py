from base64 import b64decode
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from streamlearn.frames import Depth
from streamlearn.views.dashboard import pictures


def decoded(address):
    return np.asarray(Image.open(BytesIO(b64decode(address.partition(",")[2]))).convert("RGB")).astype(int)


@pytest.mark.parametrize("red", [np.uint8([255, 0, 0]), np.float32([1.2, 0, -0.1])])
def test_colours_keep_their_order_and_large_frames_shrink(red):
    frame = np.broadcast_to(red, (1080, 1920, 3))[:, ::-1]
    shown = decoded(pictures.live(frame, None))
    assert shown.shape == (288, 512, 3)
    np.testing.assert_allclose(shown[9, 9], [255, 0, 0], atol=4)
    assert decoded(pictures.live(frame[:1], None)).shape == (1, 512, 3)


def test_depth_is_bright_when_near_and_black_in_holes_whatever_its_unit():
    millimetres = np.array([[500, 1000, 2000, 4000, 0, 65535]], ">u2")
    metres = np.array([[0.5, 1, 2, 4, np.nan, -np.inf]])
    shown = decoded(pictures.small(Depth(millimetres, 1000)))
    np.testing.assert_array_equal(shown, decoded(pictures.small(Depth(metres, 1))))
    brightness = shown[0].sum(axis=1)
    assert (np.diff(brightness[:5]) < 0).all()
    assert brightness[4] == brightness[5] < 70


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0, 1e-40, 1.0, 1e30, np.inf])
def test_a_flat_or_empty_depth_frame_is_drawn(value):
    frame = Depth(np.full((700, 900), value, np.float32), 1)
    assert decoded(pictures.live(frame, pictures.span_of(frame))).std(axis=(0, 1)).max() < 1


def test_the_colour_scale_ignores_stray_pixels_and_eases_to_a_new_scene():
    frame = np.tile(np.linspace(1, 3, 32), (32, 1))
    frame[0, :2] = 0.01, 60
    span = pictures.span_of(Depth(frame, 1))
    assert span == (1, 3)
    near, far = pictures.span_of(Depth(2 * frame, 1), span)
    assert 1 < near < 2
    assert 3 < far < 6
