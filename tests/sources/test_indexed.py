import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamlearn as sl
from streamlearn.sources.arrays import ArraySource

X = np.random.default_rng(0).integers(0, 256, (30, 5, 4), np.uint8)
Y = [index % 3 for index in range(30)]


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 29), max_size=40), st.integers(0, 9), st.integers(0, 50), st.booleans())
def test_views_of_views_follow_plain_indexing(positions, seed, count, stacked):
    view = ArraySource(X if stacked else list(X), Y).select(positions).shuffle(seed).limit(count)
    order = np.random.default_rng(seed).permutation(len(positions))[:count]
    expected = [positions[index] for index in order]
    assert view.labels == [Y[index] for index in expected]
    assert [(x.tolist(), y) for x, y in view] == [(X[index].tolist(), Y[index]) for index in expected]


def test_the_stream_id_follows_content_and_arrangement():
    def ids():
        source, changed = ArraySource(X.copy(), Y), X.copy()
        changed[-1, -1, -1] ^= 1
        deep = X.astype(np.uint16)
        sources = [source, source.shuffle(0), source.shuffle(1), source.limit(9), source.of_classes([1])]
        sources += [ArraySource(changed, Y), ArraySource(X, map(str, Y)), ArraySource(X.reshape(30, 4, 5), Y)]
        sources += [ArraySource(deep, Y, units_per_metre=unit) for unit in (1000, 5000)]
        sources += [source.select(range(30), [label] * 30) for label in "ab"]
        return [source.stream_id for source in sources]

    assert ids() == ids()
    assert len(set(ids())) == 12


@pytest.mark.parametrize("positions", [[30], [-1], [0.5], [[0]], [True, False]])
def test_bad_positions_are_refused(positions):
    with pytest.raises(sl.InputError, match="from 0 to 29"):
        ArraySource(X).take(positions)


def test_a_reused_buffer_is_copied_as_it_goes_by():
    def camera():
        buffer = np.empty((5, 4), np.uint8)
        for x, y in zip(X, Y, strict=True):
            buffer[:] = x
            yield buffer, np.int64(y)

    block = sl.open_source(camera()).read(0, 30)
    assert np.array_equal(block.X, X) and block.y == Y


@pytest.mark.parametrize("frames", [X, list(X)])
def test_changing_a_sample_does_not_change_the_source(frames):
    source = sl.open_source((frames, Y))
    next(iter(source))[0][:] = 0
    source[0][0][:] = 0
    assert source[0][0].any() and X[0].any()


def test_strided_read_only_and_big_endian_arrays():
    odd = (X / 255).astype(">f8").transpose(0, 2, 1)[::2]
    odd.flags.writeable = False
    source = sl.open_source(odd)
    assert np.allclose(source.read(0, 15).X, odd) and source.stream_id


def test_pairs_in_memory_come_back_as_tuples():
    for samples in (np.stack([X, X[::-1]], axis=1), list(zip(X, X[::-1], strict=True))):
        source = sl.open_source(samples)
        x, y = next(iter(source))
        assert source.pairs and isinstance(x, tuple) and np.array_equal(x[1], X[-1]) and y is None


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ((X, Y[1:]), {}, "30 samples but 29 labels"),
        ((X, [0.5] * 30), {}, "not float"),
        (X.astype(np.uint16), {}, "units_per_metre"),
        (X, {"units_per_metre": 1000}, "8-bit"),
        ((X, Y), {"classes": [7]}, "no class '7'"),
        (X, {"loop": True}, "needs a rate"),
        ("digts", {}, "did you mean 'digits'"),
        ("no/such/folder", {}, "no file or folder"),
        ("", {}, "no file or folder"),
        ("simulated-camera", {"shuffle": 0}, "shuffle needs a finite source"),
        (1.5, {}, "cannot be opened"),
    ],
)
def test_mistakes_are_named(source, options, message):
    with pytest.raises(sl.InputError, match=message):
        sl.open_source(source, **options)
