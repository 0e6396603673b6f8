import pytest

from streamlearn.core import threads


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setattr(threads, "THREADS", 3)


@pytest.mark.parametrize("count", [0, 1, 4, 5, 23])
def test_shared_ranges_cover_each_item_once(count):
    items = []
    threads.share(lambda start, stop: items.extend(range(start, stop)), count, 4)
    assert sorted(items) == list(range(count))


def test_a_relay_keeps_both_orders():
    log = []
    threads.relay(lambda job, stage: log.append((job, stage)), range(30), 3)
    assert all([job for job, at in log if at == stage] == list(range(30)) for stage in range(3))
    assert all([at for job, at in log if job == one] == [0, 1, 2] for one in range(30))


@pytest.mark.parametrize("failing", range(3))
def test_a_failure_in_any_stage_reaches_the_caller(failing):
    with pytest.raises(ZeroDivisionError):
        threads.relay(lambda job, stage: 1 / ((job, stage) != (2, failing)), range(30), 3)
