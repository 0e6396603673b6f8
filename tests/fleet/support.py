import numpy as np


def assert_same(ours, theirs, X, tolerance=1e-7):
    """Equal counts, scores and, since they rest on the readout's totals, novelty."""
    assert {y: ours.class_counts[y] for y in ours.classes} == {
        y: theirs.class_counts[y] for y in theirs.classes
    }
    for a, b in zip(ours.score_many(X), theirs.score_many(X), strict=True):
        np.testing.assert_allclose([a[label] for label in b], list(b.values()), atol=tolerance, rtol=0)
    if hasattr(theirs, "novelty_many"):
        np.testing.assert_allclose(ours.novelty_many(X), theirs.novelty_many(X), atol=1e-5)


def taught(model, X, y):
    model.learn_many(X, y)
    return model
