"""Which pictures a replay's results call for, each with a caption. A figure is made when its turn comes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from streamlearn.replay.results import Exhibit, Group, Results
from streamlearn.views import plots
from streamlearn.views.curves import is_number
from streamlearn.views.figures import MOST_NAMED

_BAND = "Lines are means over the seeds, and bands run from the lowest seed to the highest."
_INTERVAL = "Means over the seeds, with 95% intervals."


class Picture(NamedTuple):
    learner: str | None  # None for one that compares the learners
    figure: Figure
    caption: str


def pictures(results: Results) -> Iterator[Picture]:
    groups = results.groups
    last = {group.runs[0].learner: group for group in groups}  # of a grid, each learner's last setting
    for figure, caption in _comparisons(groups, list(last.values())):
        yield Picture(None, figure, caption)
    for learner, group in last.items():
        for figure, caption in _of_group(group):
            yield Picture(learner, figure, caption)
    wanted = results.scenario["pictures"]
    for exhibit in results.exhibits() if wanted else ():
        for figure, caption in _of_model(exhibit, "states" in wanted):
            yield Picture(
                exhibit.run.learner, figure, f"{caption} From {exhibit.run.title}, seed {exhibit.run.seed}."
            )


def _comparisons(groups: list[Group], last: list[Group]) -> Iterator[tuple[Figure, str]]:
    runs = [group.runs[0] for group in groups]
    tests = list(runs[0].tests)
    measures = [f"test:{name}" for name in tests] or ["progressive"]
    for measure in (name for name in measures if any(name in group.measures for group in last)):
        drawn = False
        for setting in dict.fromkeys(key for run in runs for key, v in run.setting.items() if is_number(v)):
            having = [
                g for g in groups if is_number(g.runs[0].setting.get(setting)) and measure in g.measures
            ]
            if len({group.runs[0].setting[setting] for group in having}) > 1:
                drawn = True
                yield plots.setting_curves(groups, setting, measure), _INTERVAL
        rows = last if drawn or len(groups) > 2 * MOST_NAMED else groups
        if len(rows) > 1:
            yield plots.final_scores(rows, measure), f"At the end of the stream. {_INTERVAL}"
    if any(group.runs[0].curve for group in last):
        yield (
            plots.learning_curves(last),
            f"Over the latest samples, each predicted before it is learned. {_BAND}",
        )
        yield (
            plots.learning_curves(last, "progressive"),
            "Over all samples so far, beside two trivial baselines.",
        )
    for test in tests if any(len(group.runs[0].evaluations) > 1 for group in last) else ():
        yield plots.held_out_curves(last, test), f"Test samples are never learned. {_BAND}"
    if any(run.losses for group in last for run in group.runs):
        yield plots.loss_curves(last), f"Of the latest training. {_BAND}"


def _of_group(group: Group) -> Iterator[tuple[Figure, str]]:
    run = group.runs[0]
    if run.matrix:
        yield (
            plots.accuracy_matrix(group),
            "In percent. A column that fades downwards is a task being forgotten.",
        )
    for name, tested in run.tests.items():
        if tested.scores:
            yield plots.label_scores(group, name), "The relations that were applied are in colour."
        elif tested.truths:
            yield plots.confusion_matrix(group, name), "In percent of each true label, over all seeds."


def _of_model(exhibit: Exhibit, embed: bool) -> Iterator[tuple[Figure, str]]:
    model = exhibit.model
    if getattr(model, "format", None) is None:  # it has learned nothing, or is not a learner of frames
        return
    X: list[Any] = [x for block in exhibit.samples.values() for x in block.X]
    y = [label for block in exhibit.samples.values() for label in block.y]
    if hasattr(model, "field_prototypes") and len(model.field_prototypes()):
        yield plots.field_prototypes(model), "Each part of the frame has a map of its own."
    if hasattr(model, "top_prototypes") or hasattr(model, "prototypes"):
        yield plots.prototypes(model), "What each unit responds to, at its place on the map."
    if hasattr(model, "u_matrix"):
        yield plots.u_matrix(model), "Bright ridges are borders between clusters."
    if hasattr(model, "winners") and X:
        yield plots.hit_map(model, X), "Test samples, by the unit that wins them."
        yield plots.label_map(model, X, y), "A blank unit wins no test sample."
    if hasattr(model, "states"):
        yield plots.output_weights(model), "The first 50 units."
        if X:
            yield plots.reservoir_activity(model, X, y), "The first 200 units, on test pairs."
            yield plots.unit_activity(model, X, y), "On test pairs."
        if embed and len(X) >= 4:
            yield plots.state_map(model, X, y), "The 100 largest principal components, then t-SNE."
