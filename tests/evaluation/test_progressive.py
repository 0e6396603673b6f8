import json

import numpy as np
import pytest
from river import dummy, evaluate, metrics

import streamlearn as sl
from streamlearn.evaluation.progressive import Score, step


def river_accuracy(model, samples):
    return evaluate.progressive_val_score(samples, model, metrics.Accuracy()).get()


@pytest.mark.parametrize("seed", range(5))
def test_baselines_are_rivers_across_blocks_and_a_restore(seed):
    rng = np.random.default_rng(seed)
    y = np.repeat(rng.integers(4, size=100), rng.integers(1, 3, size=100)).tolist()
    predicted, score = [None] + [0] * (len(y) - 1), Score()
    for start in range(0, len(y), 7):
        state, score = json.loads(json.dumps(score.get_state())), Score()
        score.set_state(state)
        score.add(predicted[start : start + 7], y[start : start + 7])
    samples = [({}, label) for label in y]
    assert score.scored == len(y) - 1
    assert score.repeat_accuracy == pytest.approx(river_accuracy(dummy.NoChangeClassifier(), samples))
    assert score.majority_accuracy == pytest.approx(river_accuracy(dummy.PriorClassifier(), samples))


def test_accuracy_is_rivers():
    X, y, _ = sl.open_source("digits").read(0, 300)
    model, score = sl.DeepSOMClassifier(seed=0), Score()
    for start in range(0, 300, 64):
        step(model, X[start : start + 64], y[start : start + 64], score)
    assert score.accuracy == pytest.approx(
        river_accuracy(sl.DeepSOMClassifier(seed=0), zip(X, y, strict=True))
    )
    assert (score.samples, score.learned, score.scored) == (300, 300, 299)


def test_bad_and_unlabelled_samples_leave_the_rest_as_it_would_be():
    X, y, _ = sl.open_source("digits").read(0, 40)
    frames, labels = list(X), list(y)
    frames[3], frames[20], labels[21] = np.full((28, 28), np.nan), np.zeros(5), 0.5
    labels[10:13] = None, None, None
    model, clean, score = sl.DeepSOMClassifier(seed=0), sl.DeepSOMClassifier(seed=0), Score()
    answers, rejected = step(model, frames, labels, score)

    good = [i for i in range(40) if i not in (3, 10, 11, 12, 20, 21)]
    assert [answers.labels[i] for i in good] == clean.predict_learn_many(X[good], [y[i] for i in good])
    assert list(rejected) == [3, 20, 21]
    assert "NaN" in rejected[3]
    assert answers[3] == (None, 0, True)
    assert answers.labels[11] is not None
    assert (score.samples, score.learned, score.rejected) == (37, 34, 3)


def test_a_late_label_is_scored_against_the_earlier_prediction():
    X, y, _ = sl.open_source("digits").read(0, 3)
    score = Score()
    answers, _ = step(sl.DeepSOMClassifier(seed=0), X, y, score, earlier={0: y[0], 1: None})
    assert answers.labels[:2] == [y[0], None]
    assert (score.scored, score.correct) == (2, 1)


def test_unlabelled_frames_in_a_warm_up_are_answered_as_one_by_one():
    X, y, _ = sl.open_source("digits").read(0, 400)
    labels = y[:20] + [None] * 380
    whole, single = (sl.make_model("patch-som", preset="small", seed=0) for _ in range(2))
    answers, _ = step(whole, X, labels, Score())
    singly = [step(single, X[i : i + 1], labels[i : i + 1], Score()).answers[0] for i in range(400)]
    np.testing.assert_allclose(answers.confidence, [answer.confidence for answer in singly], atol=1e-4)
