import os
import signal
import subprocess
import sys
import time

import pytest

import streamlearn as sl
from streamlearn.replay import executors

GRID = """
    seeds = 2
    pictures = []
    data = { source = "digits", split = { by = "time", test = 0.02 }, resolution = 7 }
    stream.samples = 40
    grid.stream.label_noise = [0, 0.5]
    learners = [{ factory = "mine:make", input = "frame" }]
"""
# A run with seed 1 does what the file "orders" says: it waits, or kills its process once.
LEARNER = """
    import os, pathlib, time
    from river import dummy

    HERE = pathlib.Path(__file__).parent

    def make(seed):
        if seed == 1 and (HERE / "orders").exists():
            order = (HERE / "orders").read_text()
            (HERE / f"worker-{os.getpid()}").touch()
            if order == "wait":
                time.sleep(200)
            (HERE / "orders").unlink(missing_ok=True)
            os.kill(os.getpid(), 9)
        return dummy.PriorClassifier()
"""


def until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def swept(scenario, out, **options):
    """The results, and how many runs were taken from an earlier sweep."""
    counts = []
    return sl.run_sweep(scenario, out=out, progress=lambda done, _: counts.append(done), **options), counts[0]


def test_worker_processes_give_the_serial_results(scenario, outcome, tmp_path):
    tables = scenario(
        seeds=2, learners=["deep-som", "streaming-lda"], grid={"stream": {"samples": [50, 200]}}
    )
    results, _ = swept(tables, tmp_path, workers=2)
    assert outcome(results) == outcome(sl.run_scenario(tables))
    assert [exhibit.run.learner for exhibit in results.exhibits()] == ["deep-som", "streaming-lda"]


def test_a_lost_workers_run_is_tried_again(project, outcome, tmp_path):
    path = project(GRID, LEARNER)
    expected = outcome(sl.run_scenario(path))
    (tmp_path / "orders").write_text("die")
    assert outcome(sl.run_sweep(path, workers=2)) == expected
    assert list(tmp_path.glob("worker-*"))


def test_a_run_that_kills_every_worker_ends_the_sweep():
    with pytest.raises(ChildProcessError, match="4 times"):
        list(executors.processes(2, lambda code, _: os._exit(code), 1, ["job"]))


def test_an_error_in_a_worker_keeps_its_message():
    def refuse(shared, job):
        raise sl.InputError(f"{shared} {job}")

    with pytest.raises(sl.InputError, match="no good"):
        list(executors.processes(2, refuse, "no", ["good"]))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_sweep_leaves_no_worker_and_goes_on(project, outcome, tmp_path, ending):
    path, out = project(GRID, LEARNER), tmp_path / "out"
    (tmp_path / "orders").write_text("wait")
    command = [sys.executable, "-m", "streamlearn", "sweep", path, "--out", out, "--workers", "2"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            until(lambda: len(list(tmp_path.glob("worker-*"))) == len(list(out.glob("runs/*.npz"))) == 2)
            process.send_signal(ending)
            errors = process.communicate(timeout=100)[1]  # the pipe closes when the last worker has gone
        finally:
            process.kill()
    if ending == signal.SIGINT:
        assert process.returncode == 130 and "Finished runs are kept" in errors and "Traceback" not in errors
    (tmp_path / "orders").unlink()
    results, kept = swept(path, out, workers=1)
    assert kept == 2 and outcome(results) == outcome(sl.run_scenario(path))


def test_only_runs_that_are_unchanged_and_whole_are_kept(project, tmp_path):
    path, out = project(GRID, LEARNER), tmp_path / "out"

    def kept():
        return swept(path, out, workers=1)[1]

    assert [kept(), kept()] == [0, 4]
    next(out.glob("runs/*.npz")).write_bytes(b"damaged")
    assert kept() == 3
    project(GRID.replace("seeds = 2", "seeds = 3").replace("0.5]", "0.4]"), LEARNER)
    assert kept() == 2
    project(GRID.replace("resolution = 7", "resolution = 8"), LEARNER)
    assert kept() == 0
    project(GRID, LEARNER + "# edited")
    assert kept() == 0
