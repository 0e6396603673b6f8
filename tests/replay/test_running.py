import random
from pathlib import Path

import numpy as np
import pytest
from river import evaluate, metrics, naive_bayes

import streamlearn as sl
from streamlearn.replay.arrangements import lay_out
from streamlearn.replay.pool import load_pool
from streamlearn.replay.reading import find_scenario

SMALL_SOM = {"model": "deep-som", "arguments": {"field_size": 7, "top_map": 6, "decay_samples": 200}}
SMALL_PAIRS = [{"model": name, "arguments": {"units": 60}} for name in ("reservoir-single", "second-image")]


def stream_of(tables):
    spec = find_scenario(tables).scenario
    return lay_out(load_pool(spec.data, Path()), spec.stream, [], 0).stream


class Spy:
    """Notes what it is given, and answers the last label."""

    def __init__(self):
        self.seen, self.last = [], None

    def learn_one(self, x, y):
        self.seen.append((x, y))
        self.last = y

    def predict_one(self, x):
        return self.last


@pytest.mark.parametrize("delay", [0, 1, 25])
def test_progressive_accuracy_is_rivers(scenario, delay):
    tables = scenario(learners=[SMALL_SOM], stream={"samples": 300, "label_delay": delay})
    results = sl.run_scenario(tables)
    model = sl.DeepSOMClassifier(**SMALL_SOM["arguments"], seed=0)
    expected = evaluate.progressive_val_score(
        stream_of(tables), model, metrics.Accuracy(), delay=delay or None
    )
    [(run, trained, samples)] = results.exhibits()
    assert run.measures["progressive"] == expected.get() > 0.2
    assert run.measures["scored"] == 300 - max(delay, 1)
    X, y, _ = samples["test"]
    assert trained.predict_many(X) == model.predict_many(X)
    assert run.measures["test:test"] == np.mean(np.equal(model.predict_many(X), y))
    assert np.trace(run.tests["test"].confusion) / len(y) == run.measures["test:test"]


def test_a_stock_river_model_gets_dicts(scenario):
    learner = {"factory": "river.naive_bayes:MultinomialNB", "arguments": {"alpha": 0.5}}
    tables = scenario(learners=[learner], stream={"samples": 120}, tests={"samples": 20})
    [run] = sl.run_scenario(tables).runs
    rows = [(dict(enumerate(x.ravel() / 255)), y) for x, y in stream_of(tables)]
    expected = evaluate.progressive_val_score(rows, naive_bayes.MultinomialNB(0.5), metrics.Accuracy())
    assert run.learner == "MultinomialNB" and run.measures["progressive"] == expected.get() > 0.3
    assert run.measures["model_bytes"] > 0


def test_every_learner_gets_the_same_samples_in_the_form_it_asks_for(scenario):
    spies = {}

    def learner(form):
        return {"name": form, "input": form, "factory": lambda: spies.__setitem__(form, Spy()) or spies[form]}

    stream = {"arrangement": "class-incremental", "classes_per_task": 5, "samples": 40, "label_share": 0.7}
    tables = scenario(learners=list(map(learner, ["frame", "array", "tensor", "dict"])), stream=stream)
    assert len({run.stream_id for run in sl.run_scenario(tables).runs}) == 1
    assert 15 < len(spies["frame"].seen) < 40
    for samples in zip(*(spy.seen for spy in spies.values()), strict=True):
        (frame, array, tensor, values), labels = zip(*samples, strict=True)
        assert len(set(labels)) == 1 and labels[0] is not None
        assert (frame.dtype, array.shape, tuple(tensor.shape)) == (np.uint8, (14, 14), (1, 14, 14))
        for other in (array, tensor.numpy(), np.array(list(values.values()))):
            assert other.ravel() == pytest.approx(frame.ravel() / 255)


def test_a_users_torch_module_is_trained_and_seeded(project, outcome):
    path = project(
        """
        seeds = [0, 1]
        data = { source = "digits", split = { by = "time", test = 0.04 } }
        stream.samples = 600
        [[learners]]
        factory = "mine:network"
        arguments.hidden = 32
        training.learning_rate = 0.2
        """,
        """
        from torch import nn

        def network(hidden):
            return nn.Sequential(nn.Flatten(), nn.Linear(784, hidden), nn.ReLU(), nn.Linear(hidden, 10))
        """,
    )
    runs = outcome(sl.run_scenario(path))
    assert all(run.measures["test:test"] > 0.5 for run in runs)
    assert runs == outcome(sl.run_scenario(path))


def test_global_generators_are_seeded_for_a_run_and_then_put_back(scenario, outcome):
    class Guesser(Spy):
        def predict_one(self, x):
            return np.random.randint(5) + random.choice([0, 5])

    random.seed(7)
    state, tables = random.getstate(), scenario(learners={"factory": Guesser, "input": "frame"})
    assert outcome(sl.run_scenario(tables)) == outcome(sl.run_scenario(tables))
    assert random.getstate() == state


def test_the_accuracy_matrix_shows_who_forgets(scenario):
    stream = {"arrangement": "class-incremental", "tasks": [[0, 1], [2], [3]], "samples": 200}
    learners = ["nearest-mean", {"factory": Spy, "input": "frame"}]
    keeper, forgetter = sl.run_scenario(
        scenario(learners=learners, stream=stream, measures={"evaluations": 2})
    ).runs
    assert np.array(forgetter.matrix)[1:].tolist() == [[0, 1, 0], [0, 0, 1]]
    assert forgetter.measures["forgetting"] == pytest.approx((forgetter.matrix[0][0] + 1) / 2)
    assert keeper.measures["forgetting"] < 0.15 and keeper.measures["forward_transfer"] == 0
    assert keeper.evaluations[1::2] == [*keeper.changes, 200] and len(keeper.tests["test"].accuracies) == 6


def test_drift_raises_an_alarm_and_a_learner_that_cannot_forget_does_not_recover(scenario):
    stream = {"arrangement": "abrupt-drift", "transform": "labels", "steps": [0, 1], "samples": 2000}
    [run] = sl.run_scenario(scenario(stream=stream, measures={"window": 200})).runs
    assert 1000 < run.alarms[0] < 1100 and not run.matrix
    assert (run.measures["recovery"], run.measures["recovered"]) == (1000, 0)


def test_learners_are_also_compared_on_the_samples_that_all_answered(scenario):
    class Slow(Spy):
        def predict_one(self, x):
            return self.last if len(self.seen) >= 100 else None

    learners = [{"factory": Spy, "input": "frame"}, {"factory": Slow, "input": "frame"}]
    quick, slow = (run.measures for run in sl.run_scenario(scenario(learners=learners)).runs)
    assert (quick["scored"], slow["scored"], quick["common_scored"]) == (299, 200, 200)
    assert quick["common"] == slow["common"] == slow["progressive"] == slow["repeat_last"]


def test_pair_results_carry_the_controls_on_every_stream(scenario):
    grid = [{"stream": {"samples": [10, 20]}}, {"arguments": {"units": [30, 60]}}]
    stream, tests = {"arrangement": "pairs", "samples": 20}, {"samples": 20}
    totals = set()
    tables = scenario(learners=SMALL_PAIRS, stream=stream, tests=tests, grid=grid)
    results = sl.run_scenario(tables, progress=lambda done, total: totals.add(total))
    controls = [{"stream.samples": 10}, {"stream.samples": 20}, {}]
    for control in ("second-image", "pixel-threshold"):
        assert [run.setting for run in results.runs if run.learner == control] == controls
    assert len(results.runs) == 10 and totals == {7}


def test_a_combination_is_right_when_its_parts_score_highest(scenario):
    tests = {"relations": ["rotated+blurred"], "samples": 50}
    tables = scenario(learners=SMALL_PAIRS, stream={"arrangement": "pairs", "samples": 100}, tests=tests)
    run, model, samples = next(sl.run_scenario(tables).exhibits())
    scores = model.score_many(samples["test"].X)
    right = [set(sorted(row, key=row.get)[-2:]) == {"rotated", "blurred"} for row in scores]
    assert 0 < run.measures["test:test"] == np.mean(right) < 1
    assert run.tests["test"].scores["blurred"] == pytest.approx(np.mean([row["blurred"] for row in scores]))


@pytest.mark.parametrize(
    "tables",
    [
        {"learners": [SMALL_SOM], "stream": {"samples": 12_000, "label_share": 0.99}},
        {
            "stream": {
                "arrangement": "domain-incremental",
                "transform": "blur",
                "steps": [0, 2],
                "label_delay": 3,
                "samples": 200,
            }
        },
        {
            "learners": SMALL_PAIRS,
            "stream": {"arrangement": "pairs", "samples": 30},
            "tests": {"samples": 20},
        },
        {"data": {"source": "simulated"}, "stream": {"arrangement": "class-incremental", "samples": 100}},
    ],
    ids=["digits", "late", "pairs", "depth"],
)
def test_the_wire_changes_no_result(scenario, outcome, tables):
    assert outcome(sl.run_scenario(scenario(**tables), wire=True)) == outcome(
        sl.run_scenario(scenario(**tables))
    )


def test_table_1_has_the_papers_weight_counts():
    for learner in find_scenario("deep-som-table1").scenario.learners:
        tables = {"seeds": 1, "pictures": [], "data": {"source": (np.zeros((2, 28, 28)), [0, 1])}}
        entry = {"model": learner.model, "arguments": learner.arguments}
        [run] = sl.run_scenario({**tables, "learners": [entry]}).runs
        assert run.measures["weights"] == learner.published["weights"]
