import numpy as np
import pytest
from sklearn.linear_model import Ridge

import streamlearn as sl

RNG = np.random.default_rng(0)
X, PAIRS = RNG.normal(1, 2, (150, 60)), RNG.random((150, 2, 9, 7))
Y = [f"class {RNG.integers(1 + i // 9)}" for i in range(150)]
TARGETS = X @ RNG.normal(size=60)
DICTS = [{(j % 2, f"k{j}"): v for j, v in enumerate(x[: 5 + i]) if (i + j) % 4} for i, x in enumerate(X)]


def relative(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("samples", [X, DICTS], ids=["vectors", "dicts"])
def test_both_are_ridge_while_classes_and_keys_arrive(samples, intercept):
    classifier, regressor = sl.RLSClassifier(0.3, intercept), sl.RLSRegressor(0.3, intercept)
    for n, (x, label, target) in enumerate(zip(samples, Y, TARGETS, strict=True), 1):
        classifier.learn_one(x, label)
        regressor.learn_one(x, target)
        if n % 15 == 0:
            names = classifier.feature_names
            A = X[:n] if samples is X else np.array([[row.get(k, 0) for k in names] for row in DICTS[:n]])
            one_hot = np.array(Y[:n])[:, None] == np.array(classifier.classes)
            fit = Ridge(0.3, fit_intercept=intercept).fit(A, np.c_[one_hot, TARGETS[:n]])
            assert relative(classifier.weights, fit.coef_[:-1].T) < 1e-8
            assert relative(regressor.weights, fit.coef_[-1]) < 1e-8
            ours = [*classifier.score_one(x).values(), regressor.predict_one(x)]
            assert relative(np.array(ours), fit.predict(A[-1:])[0]) < 1e-8


def test_an_unknown_key_counts_for_nothing_until_it_is_learned():
    model = sl.RLSRegressor()
    model.learn_many(DICTS, TARGETS)
    assert model.predict_one({**DICTS[3], "other": 9}) == pytest.approx(model.predict_one(DICTS[3]))
    assert "other" not in model.feature_names


@pytest.mark.parametrize("odd", [{}, {"a": 1.0}, {"a": 1, "b": 2, "d": 3}, {"c": True, "b": 2, "a": 0.5}])
def test_a_long_block_of_dicts_equals_its_rows_whatever_one_of_them_lacks(odd):
    rows = np.random.default_rng(1).random((1500, 3))
    dicts, y = [dict(zip("abc", row, strict=True)) for row in rows.tolist()], rows.argmax(axis=1)
    dicts[1200] = odd
    by_key, by_column = sl.RLSClassifier(), sl.RLSClassifier()
    by_key.learn_many(dicts[:10], y[:10])
    ours = by_key.predict_learn_many(dicts[10:], y[10:])
    rows = np.array([[x.get(key, 0) for key in by_key.feature_names] for x in dicts])
    assert ours == by_column.predict_learn_many(rows, y)[10:]
    assert relative(by_key.weights, by_column.weights) < 1e-10
    with pytest.raises(sl.InputError, match="finite"):
        by_key.learn_many([dict.fromkeys(by_key.feature_names, np.nan)] * 2, y[:2])


LEARNERS = {
    "vectors": (sl.RLSClassifier, X, Y),
    "dicts": (sl.RLSClassifier, DICTS, Y),
    "regressor": (sl.RLSRegressor, DICTS, TARGETS),
    "reservoir": (lambda: sl.ReservoirPairClassifier(units=70, seed=0), PAIRS, Y),
}
each = pytest.mark.parametrize(("make", "samples", "y"), LEARNERS.values(), ids=LEARNERS)


def taught(make, samples, y):
    model = make()
    model.learn_many(samples, y)
    return model


def assert_alike(a, b, samples):
    method = "predict_one" if isinstance(a, sl.RLSRegressor) else "score_one"
    for x in samples[::20]:
        assert getattr(a, method)(x) == pytest.approx(getattr(b, method)(x), abs=1e-8)


@each
def test_undo_is_as_if_never_taught(make, samples, y):
    model = taught(make, samples, y)
    model.unlearn_one(samples[0], y[0])
    model.unlearn_many(samples[40:], y[40:])
    assert_alike(model, taught(make, samples[1:40], y[1:40]), samples)
    model.unlearn_many(samples[1:40], y[1:40])
    assert not model.predict_one(samples[0])
    model.learn_many(samples, y)
    assert_alike(model, taught(make, samples, y), samples)


@each
def test_merging_is_learning_both_streams(make, samples, y):
    first = taught(make, samples[:30], y[:30])
    second, pool = taught(first.fresh, samples[30:], y[30:]), make()
    pool.merge(first).merge(second).merge(first.fresh())
    assert_alike(pool, taught(make, samples, y), samples)
    assert_alike(second, taught(make, samples[30:], y[30:]), samples)
    with pytest.raises(sl.InputError, match="in common"):
        pool.merge(second)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "different encoders"),
        ({"ridge": 9.0}, "differ in ridge"),
        ({"forgetting": 0.9}, "forget"),
    ],
)
def test_an_inexact_merge_is_refused(change, cause):
    ours = taught(LEARNERS["reservoir"][0], PAIRS[:9], Y[:9])
    with pytest.raises(sl.InputError, match=cause):
        ours.merge(taught(lambda: ours.clone(change), PAIRS[9:20], Y[9:20]))


def test_a_class_cannot_lose_more_examples_than_it_has():
    model = taught(sl.RLSClassifier, X[:2], ["a", "b"])
    with pytest.raises(sl.InputError, match="1 were learned"):
        model.unlearn_many(X[:2], ["a", "a"])
