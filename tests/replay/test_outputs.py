import csv
import json

import streamlearn as sl
from streamlearn.cli import main
from streamlearn.replay.results import Run
from streamlearn.replay.tables import table

ODD = "=SUM(A1);+1 50%_\\input{x}\x1b[2J\n<b>&"


def test_files_hold_every_run_with_versions_and_the_data_hash(scenario, tmp_path):
    learner = {"model": "nearest-mean", "published": {"test:test": 0.75}}
    tables = scenario(seeds=3, learners=learner, grid={"stream": {"samples": [50, 100]}})
    results = sl.run_scenario(tables, out=tmp_path)
    stored = json.loads((tmp_path / "results.json").read_text())
    assert list(map(Run.from_json, stored["runs"])) == results.runs
    assert stored["data_hash"] == results.data_hash and {"streamlearn", "river"} <= set(stored["versions"])
    summary = stored["summary"][1]["measures"]["test:test"]
    assert summary["seeds"] == 3 and summary["margin"] > 0
    rows = list(csv.DictReader((tmp_path / "results.csv").read_text().splitlines()))
    assert [float(row["test:test"]) for row in rows] == [run.measures["test:test"] for run in results.runs]
    assert [row["stream.samples"] for row in rows] == ["50"] * 3 + ["100"] * 3
    cell = f"{100 * summary['mean']:.2f} ± {100 * summary['margin']:.2f} (75)"
    assert table(results).rows[1][:2] == ["nearest-mean, stream.samples = 100", cell]
    latex = (tmp_path / "results.tex").read_text()
    assert cell.replace("±", r"$\pm$") in latex and results.data_hash in latex


def test_a_name_stays_text_everywhere(project, tmp_path, capsys):
    path = project(
        f"""
        title = {json.dumps(ODD)}
        seeds = 1
        pictures = []
        data = {{ source = "digits", split = {{ by = "time", test = 0.02 }} }}
        stream.samples = 50
        tests = [{{ name = {json.dumps(ODD)} }}]
        learners = [{{ model = "nearest-mean", name = {json.dumps(ODD)} }}]
        """
    )
    assert main(["replay", str(path), "--out", str(tmp_path / "out")]) == 0
    printed = capsys.readouterr().out
    assert "\x1b" not in printed and "=SUM(A1)" in printed
    lines = (tmp_path / "out/results.csv").read_text().splitlines()
    for delimiter in ",;":
        assert not any(
            cell.startswith(tuple("=+@")) for row in csv.reader(lines, delimiter=delimiter) for cell in row
        )
    latex = (tmp_path / "out/results.tex").read_text()
    assert r"50\%\_\textbackslash{}input\{x\} {[}2J \textless{}b\textgreater{}\& &" in latex
    assert "<b>&" not in (tmp_path / "out/report.html").read_text()


def test_the_quick_scenario_needs_no_data(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("STREAMLEARN_DATA", raising=False)
    assert main(["replay", "quick"]) == 0
    assert "forgetting %" in capsys.readouterr().out
    rows = json.loads((tmp_path / "results/quick/results.json").read_text())["summary"]
    accuracy = {row["learner"]: row["measures"]["test:test"]["mean"] for row in rows}
    assert accuracy["patch-som"] > 0.95 and accuracy["deep-som"] < 0.5
    assert (tmp_path / "results/quick/report.html").stat().st_size > 50_000
