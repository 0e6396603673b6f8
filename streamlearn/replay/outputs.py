"""Results as files: JSON with everything, CSV with each run's measures, and a LaTeX table."""

import csv
import io
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from streamlearn.replay.results import Results
from streamlearn.replay.tables import table

VERSION = 1
_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "#$%&_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # these would be read as options of \\
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


def write_results(results: Results, folder: Path) -> None:
    (folder / "results.json").write_text(as_json(results), encoding="utf-8")
    (folder / "results.csv").write_text(as_csv(results), encoding="utf-8", newline="")
    (folder / "results.tex").write_text(as_latex(results), encoding="utf-8")


def as_json(results: Results) -> str:
    summary = [
        {
            "learner": group.runs[0].learner,
            "setting": group.runs[0].setting,
            "measures": {name: value._asdict() for name, value in group.measures.items()},
        }
        for group in results.groups
    ]
    names = ("name", "scenario", "versions", "data_hash", "unreadable")
    whole = {"version": VERSION, **{name: getattr(results, name) for name in names}}
    return json.dumps({**whole, "summary": summary, "runs": list(map(asdict, results.runs))}) + "\n"


def as_csv(results: Results) -> str:
    """A row for each run. No text cell begins as a formula does."""
    settings = list(dict.fromkeys(key for run in results.runs for key in run.setting))
    measures = list(dict.fromkeys(name for run in results.runs for name in run.measures))
    origin = {"data_hash": results.data_hash, "versions": _versions(results)}
    text = io.StringIO()
    write = csv.writer(text).writerow
    write(map(inert, ["learner", *settings, "seed", *measures, *origin]))
    for run in results.runs:
        cells = [run.learner, *map(run.setting.get, settings), run.seed, *map(run.measures.get, measures)]
        write(map(inert, [*cells, *origin.values()]))
    return text.getvalue()


def inert(value: Any) -> Any:
    """A CSV cell that no spreadsheet takes for a formula."""
    if value is None or isinstance(value, int | float):
        return value
    text = _one_line(str(value))
    # A spreadsheet that splits cells at semicolons would start a new one there.
    parts = [f"'{part}" if part.lstrip(' "').startswith(tuple("=+-@")) else part for part in text.split(";")]
    return ";".join(parts)


def as_latex(results: Results) -> str:
    """A tabular that needs no package. Notes, versions and the data's hash are comments."""
    header, rows, notes = table(results)
    lines = [
        " & ".join(_one_line(cell).translate(_LATEX) for cell in row) + r" \\" for row in [header, *rows]
    ]
    comments = [results.name, *notes, f"data {results.data_hash}", _versions(results)]
    return "\n".join(
        [
            *(f"% {_one_line(comment)}" for comment in comments),
            rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
            *(r"\hline", lines[0], r"\hline", *lines[1:], r"\hline"),
            "\\end{tabular}\n",
        ]
    )


def _versions(results: Results) -> str:
    return ", ".join(f"{name} {version}" for name, version in results.versions.items())


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
