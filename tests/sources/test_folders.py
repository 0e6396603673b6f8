import shutil
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

import streamlearn as sl
from streamlearn.core import threads
from streamlearn.core.errors import LimitError

COLOUR = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
DEPTH = np.random.default_rng(1).integers(0, 65536, (6, 8), np.uint16)


def save(path, pixels=COLOUR, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def test_ordinary_names_come_in_natural_order_and_strays_are_passed_over(tmp_path):
    names = ["Cafe\u0301 au lait/2.PNG", "Cafe\u0301 au lait/10.Jpeg", "cup 2/a9.bmp", "cup 2/A10.TIFF"]
    names += ["cup 10/1305031102.25.png", "cup 10/1305031102.5.png", "cup 10/day 1/0.webp"]
    for name in [*names, ".cache/1.png", "cup 2/._a9.png", "__MACOSX/1.png", "preview.png"]:
        save(tmp_path / name)
    (tmp_path / "cup 2" / "Thumbs.db").write_text("stray")
    (tmp_path / "cup 2" / "loop").symlink_to(tmp_path)
    (tmp_path / "empty").mkdir()
    source = sl.open_source(str(tmp_path))
    assert source.names == names
    assert [y for _, y in source] == ["Caf\u00e9 au lait"] * 2 + ["cup 2"] * 2 + ["cup 10"] * 3
    assert sl.open_source(tmp_path, pattern="*.png").names == [names[0], *names[4:6]]


def test_grey_palette_alpha_exif_and_mixed_sizes(tmp_path):
    palette, exif = Image.fromarray(COLOUR).quantize(64), Image.Exif()
    exif[0x0112] = 6
    alpha = np.dstack([COLOUR, np.full((6, 8), 255, np.uint8)])
    alpha[0, :, 3] = 0
    on_white = np.where(alpha[..., 3:] == 0, 255, COLOUR)
    cases = [
        (COLOUR[..., 0], {}, COLOUR[..., 0]),
        (palette, {}, np.reshape(palette.getpalette(), (-1, 3))[np.array(palette)]),
        (alpha, {}, on_white),
        (alpha[..., 2:], {}, on_white[..., 2]),
        (COLOUR[..., 0] > 99, {}, (COLOUR[..., 0] > 99) * 255),
        (COLOUR, {"exif": exif}, np.rot90(COLOUR, -1)),
    ]
    for number, (pixels, options, _) in enumerate(cases):
        save(tmp_path / f"{number}.png", pixels, **options)
    for (x, y), (_, _, expected) in zip(sl.open_source(tmp_path), cases, strict=True):
        assert x.dtype == np.uint8 and np.array_equal(x, expected) and y is None


def test_depth_keeps_its_bits_in_every_container(tmp_path):
    cv2.imwrite(str(tmp_path / "0.png"), DEPTH)
    cv2.imwrite(str(tmp_path / "1.tif"), DEPTH)
    cv2.imwrite(str(tmp_path / "2.pgm"), DEPTH)
    save(tmp_path / "3.tiff", Image.frombytes("I;16B", (8, 6), DEPTH.astype(">u2").tobytes()))
    save(tmp_path / "4.tiff", DEPTH.astype(np.float32))
    np.save(tmp_path / "5.npy", np.asfortranarray(DEPTH.astype(">u2")))
    block = sl.open_source(tmp_path, units_per_metre=4000).read(0, 9)
    assert len(block.X) == 6
    assert all(np.array_equal(x.array, DEPTH) and x.units_per_metre == 4000 for x in block.X)
    for path in (tmp_path, *tmp_path.iterdir()):
        with pytest.raises(sl.InputError, match="--units-per-metre"):
            sl.open_source(path)


def test_float_metres_are_not_taken_for_a_picture(tmp_path):
    np.save(tmp_path / "stack.npy", np.full((4, 6, 8), 2.5, np.float32))
    with pytest.raises(sl.InputError, match="unknown unit"):
        sl.open_source(tmp_path / "stack.npy")
    frames = [x.metres() for x, _ in sl.open_source(tmp_path / "stack.npy", units_per_metre=1)]
    assert np.array_equal(frames, np.full((4, 6, 8), 2.5))


def test_an_8_bit_picture_is_refused_as_depth(tmp_path):
    save(tmp_path / "0.png", COLOUR[..., 0])
    with pytest.raises(sl.InputError, match=r"0\.png: an 8-bit picture"):
        sl.open_source(tmp_path, units_per_metre=1000)


def test_unreadable_images_are_named_and_counted_through_views_and_pairs(tmp_path, caplog):
    for name in ("a/0.png", "a/1.png", "a/2.png", "b/0.png", "b/1.png"):
        save(tmp_path / name)
    (tmp_path / "a/0.png").write_bytes((tmp_path / "a/0.png").read_bytes()[:90])
    np.save(tmp_path / "b/2.npy", np.array([{}]), allow_pickle=True)
    source = sl.open_source(tmp_path)
    block = source.select([5, 1, 0, 3]).read(0, 4)
    assert block.y == ["a", "b"] and len(block.X) == 2
    assert [(at, reason.split(": ")[0][-7:]) for at, reason in block.skipped] == [
        (0, "b/2.npy"),
        (2, "a/0.png"),
    ]
    assert len(list(source)) == 4 and "a/0.png" in caplog.text
    pairs = sl.open_source(tmp_path, pairs="same", limit=40)
    broken = np.flatnonzero(np.isin(pairs.members, [0, 5]).any(axis=1))
    assert [at for at, _ in pairs.read(0, 40).skipped] == broken.tolist()


@pytest.mark.parametrize("side", [8000, 60_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    png = bytearray(save(tmp_path / "0.png").read_bytes())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "0.png").write_bytes(png)
    with pytest.raises(LimitError, match="too large"):
        sl.open_source(tmp_path)


def test_the_stream_id_survives_a_move_but_not_an_edit(tmp_path):
    save(tmp_path / "one/a/0.png")
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    assert sl.open_source(tmp_path / "one").stream_id == sl.open_source(tmp_path / "two").stream_id
    save(tmp_path / "two/a/0.png", COLOUR[::-1])
    assert sl.open_source(tmp_path / "one").stream_id != sl.open_source(tmp_path / "two").stream_id


@pytest.mark.parametrize(
    "text",
    [
        "# depth maps\n1.5 depth/b 1.png\n2.5 depth/a.png\n",
        "\ufeff1.5\tdepth\\b 1.png \r\n\r\n2.5\tdepth\\a.png",
        'timestamp,filename\n"1.5","depth/b 1.png"\n,\n2.5;depth/a.png;\n',
    ],
)
def test_tum_lists_give_order_times_and_unit(tmp_path, text):
    room = tmp_path / "room"
    for name, pixels in (("depth/b 1.png", DEPTH), ("depth/a.png", DEPTH // 2), ("rgb/a.png", COLOUR)):
        save(room / name, pixels)
    (room / "depth.txt").write_bytes(text.encode())
    (room / "rgb.txt").write_text("1.4 rgb/a.png")
    source = sl.open_source(tmp_path)
    assert source.labels == ["room"] * 2 and source.times.tolist() == [1.5, 2.5]
    assert np.array_equal(source[0][0].array, DEPTH) and source[0][0].units_per_metre == 5000
    assert np.array_equal(sl.open_source(room, topic="rgb")[0][0], COLOUR)
    (room / "depth.txt").write_bytes(text.encode() + b"\nnonsense")
    with pytest.raises(sl.InputError, match=r"depth\.txt, line \d"):
        sl.open_source(room)


def test_real_depth_equals_opencvs_reading(data):
    scenes, clip = sl.open_source(data / "depth", units_per_metre=1000), sl.open_source(data / "tum_clip")
    assert (len(scenes), len(scenes.classes), len(clip)) == (1183, 6, 30)
    assert scenes.names[:3] == [f"cmu_makerspace/{number}.png" for number in range(3)]
    for source in (scenes, clip):
        for position in range(0, len(source), 29):
            expected = cv2.imread(str(source.root / source.names[position]), cv2.IMREAD_UNCHANGED)
            assert np.array_equal(source[position][0].array, expected)


def test_blocks_are_sized_for_the_largest_file(tmp_path):
    save(tmp_path / "0.png")
    assert sl.open_source(tmp_path).block_size == 64
    np.save(tmp_path / "1.npy", np.zeros((1500, 1500), np.uint8))
    assert sl.open_source(tmp_path, shuffle=0).block_size == 1


def test_large_files_read_on_several_threads_keep_their_order_and_their_errors(tmp_path, monkeypatch):
    monkeypatch.setattr(threads, "THREADS", 3)
    pictures = np.random.default_rng(0).integers(0, 256, (20, 120, 120), np.uint8)
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(tmp_path / f"{number}.png")
    (tmp_path / "7.png").write_bytes(b"damaged")
    order = [19, 7, 3, 3, *range(8, 19), 0]
    block = sl.open_source(tmp_path).take(order)
    np.testing.assert_array_equal(block.X, pictures[[number for number in order if number != 7]])
    assert [(position, "7.png" in reason) for position, reason in block.skipped] == [(7, True)]
