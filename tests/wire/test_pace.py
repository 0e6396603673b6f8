import pytest

from streamlearn.wire.pace import Pace


@pytest.mark.parametrize(
    ("sync", "step", "least", "most"),
    [(0, 1e-5, 40, 40), (0, 0.01, 8, 20), (0.08, 0.001, 15, 40), (0, 0.2, 1, 2)],
)
def test_batches_suit_the_learner_and_its_disk(sync, step, least, most):
    pace, rooms = Pace(), []
    for _ in range(200):
        pace.begin(pace.room, 0.0)
        pace.finish(sync + step * pace.room)
        rooms.append(pace.room)
    assert least <= min(rooms[20:]) and max(rooms) <= most
