from pathlib import Path

import cv2
import numpy as np
import pytest

import streamlearn as sl
from streamlearn.core.errors import LimitError
from streamlearn.replay.pool import load_pool
from streamlearn.replay.reading import validated
from streamlearn.replay.schema import Data
from streamlearn.sources.recording import Recording

NAMES = [
    f"{label}/{day}/{n}.png" for label in ("café", "mug") for day in ("mon", "tue", "wed") for n in (1, 2, 10)
]


@pytest.fixture
def parts(tmp_path):
    """Gives the names in each part of a folder whose frames have mixed sizes and their number as pixels."""
    for number, name in enumerate(NAMES):
        (tmp_path / "shots" / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(tmp_path / "shots" / name), np.full((40 + number, 80), number, np.uint8))

    def split(**rule):
        pool = load_pool(
            validated(Data, {"source": "shots", "split": rule, "resolution": [16, 32]}), tmp_path
        )
        assert pool.frames.read(0, 99).X.shape[1:] == (16, 32)
        return {part: [NAMES[x[0, 0]] for x in pool.frames.take(at).X] for part, at in pool.parts.items()}

    return split


def test_a_split_by_time_takes_the_end_of_each_class(parts):
    found = parts(by="time", validation=0.1, test=0.2)
    assert found["test"] == ["café/wed/2.png", "café/wed/10.png", "mug/wed/2.png", "mug/wed/10.png"]
    assert found["validation"] == ["café/wed/1.png", "mug/wed/1.png"] and len(found["training"]) == 12


def test_a_group_is_never_in_two_parts(parts):
    chosen = set()
    for seed in range(6):
        found = parts(by="group", validation=0.3, test=0.3, seed=seed)
        days = {part: {name.split("/")[1] for name in names} for part, names in found.items()}
        assert sorted(day for part in days.values() for day in part) == ["mon", "tue", "wed"]
        chosen |= days["test"]
    assert len(chosen) > 1
    assert parts(by="group", test=["TUE"])["test"] == [name for name in NAMES if "tue" in name]
    assert parts(by="group", group=r"(\d+)\.png", test=[10])["test"] == NAMES[2::3]
    with pytest.raises(sl.InputError, match="did you mean 'tue'"):
        parts(by="group", test=["tues"])


def test_lists_are_read_as_people_write_them(parts, tmp_path):
    text = '# held out\r\n\r\n.\\MUG\\mon\\1.PNG \r\n"cafe\u0301/tue/2.png",\r\n'
    (tmp_path / "test.txt").write_bytes(text.encode("utf-8-sig"))
    found = parts(by="list", test="test.txt")
    assert found["test"] == ["café/tue/2.png", "mug/mon/1.png"] and len(found["training"]) == 16
    (tmp_path / "train.txt").write_text("mug/wed/1.png\n")
    assert parts(by="list", test="test.txt", training="train.txt")["training"] == ["mug/wed/1.png"]
    for line, cause in (("mug/mon/1.png", "also listed for test"), ("mug/1.png", "does not name one frame")):
        (tmp_path / "train.txt").write_text(f"mug/wed/1.png\n{line}\n")
        with pytest.raises(sl.InputError, match=f"train.txt, line 2: .*{cause}"):
            parts(by="list", test="test.txt", training="train.txt")


@pytest.mark.usefixtures("parts")
def test_an_unreadable_frame_is_named_and_counted(scenario, tmp_path):
    tables = scenario(data={"source": tmp_path / "shots", "split": {"by": "time", "test": 0.3}}, stream={})
    whole = sl.run_scenario(tables)
    (tmp_path / "shots" / NAMES[4]).write_bytes(b"not a picture")
    results = sl.run_scenario(tables)
    assert len(results.unreadable) == 1 and NAMES[4] in results.unreadable[0]
    assert results.data_hash != whole.data_hash and results.runs[0].curve.positions[-1] == 11


def test_frames_that_would_not_fit_in_memory_are_refused():
    with pytest.raises(LimitError, match=r"lower data\.resolution"):
        load_pool(Data(source="digits", resolution=5000), Path())


def test_a_recording_with_unlabelled_frames_is_a_source(scenario, tmp_path):
    with Recording(tmp_path / "live.db", write=True) as recording, recording.batch():
        for number in range(30):
            frame = sl.Depth(np.full((12, 12), 1000 + 2000 * (number % 3), np.uint16))
            recording.append(frame, ["near", "far", None][number % 3])
    data = {"source": tmp_path / "live.db", "split": {"by": "time", "test": 0.2}}
    [run] = sl.run_scenario(scenario(data=data, stream={"arrangement": "ordered"})).runs
    assert (run.curve.positions[-1], run.measures["scored"], run.measures["test:test"]) == (26, 15, 1)


def test_a_live_camera_is_refused():
    with pytest.raises(sl.InputError, match="record it first"):
        load_pool(Data(source=sl.open_source("digits", rate=30)), Path())


def test_replaying_a_journal_rebuilds_the_live_model(scenario, tmp_path):
    frames, live = sl.open_source("digits", limit=60), sl.DeepSOMClassifier(seed=0)
    with sl.Engine(tmp_path / "live", live) as engine:
        for x, y in frames:
            engine.teach(x, y)
        expected = engine.model.score_one(frames[0][0])
    [journal] = tmp_path.glob("*journal")
    tables = scenario(data={"source": journal}, stream={"arrangement": "ordered"}, learners=["deep-som"])
    [exhibit] = sl.run_scenario(tables).exhibits()
    assert exhibit.model.score_one(frames[0][0]) == expected
