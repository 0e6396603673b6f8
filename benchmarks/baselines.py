"""Time the baselines, the Siamese networks beside plain torch, and the report, on the bundled digits.

python -m benchmarks.baselines
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import streamlearn as sl
from streamlearn.baselines.twins import contrastive_loss
from streamlearn.sources.datasets import digits
from streamlearn.sources.pairs import make_pairs


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def one_by_one(model: Any, X: Any, y: Any) -> None:
    for x, label in zip(X, y, strict=True):
        model.predict_one(x)
        model.learn_one(x, label)


def plain_torch(architecture: str, X: np.ndarray, y: list[str], epochs: int) -> None:
    """The same network and training, with torch's own layers and optimiser."""
    sizes = {"base": [784] + [128] * 4, "deep": [784] + [128] * 8, "conv": [21632, 128, 64, 32, 2]}
    front = [nn.Conv2d(1, 32, 3), nn.ReLU()] if architecture == "conv" else []
    dense = [part for size in pairwise(sizes[architecture]) for part in (nn.Linear(*size), nn.ReLU())]
    network = nn.Sequential(nn.Dropout(0.2), *front, nn.Flatten(), *dense[:-1])
    optimiser = torch.optim.Adadelta(network.parameters(), rho=0.95)
    pairs, alike = torch.tensor(X[:, :, None]) / 255, torch.tensor([label != "rotated" for label in y])
    for _ in range(epochs):
        for chosen in torch.randperm(len(y)).split(64):
            distances = nn.functional.pairwise_distance(network(pairs[chosen, 0]), network(pairs[chosen, 1]))
            optimiser.zero_grad()
            contrastive_loss(distances, alike[chosen]).mean().backward()
            optimiser.step()


def main() -> None:
    torch.set_num_threads(1)
    frames, pairs = digits().read(0, 3000), make_pairs(digits(), "rotation", 500).read(0, 500)
    print("| Predict, then learn | One at a time, us | In a block, us |\n|---|---|---|")
    for name in ("nearest-mean", "streaming-lda", "cnn", "cnn-replay", "pixel-threshold"):
        model = sl.make_model(name)
        X, y, _ = pairs if model.pairs else frames
        times = seconds(one_by_one, model.clone(), X, y), seconds(model.predict_learn_many, X, y)
        print(f"| `{name}` | {' | '.join(f'{1e6 * spent / len(y):,.0f}' for spent in times)} |")
    print("\n| Training on 500 pairs | Epochs | Seconds | Plain torch, seconds |\n|---|---|---|---|")
    plain_torch("base", pairs.X, pairs.y, 1)  # torch's optimisers import a great deal on first use
    for architecture, epochs in (("base", 100), ("deep", 100), ("conv", 5)):
        model = sl.SiameseClassifier(architecture, epochs=epochs, alike="not rotated", seed=0)
        ours = seconds(model.learn_many, pairs.X, pairs.y)
        theirs = seconds(plain_torch, architecture, pairs.X, pairs.y, epochs)
        print(f"| `siamese-{architecture}` | {epochs} | {ours:.1f} | {theirs:.1f} |")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        spent = seconds(partial(sl.write_report, sl.run_scenario("quick"), path))
        count = path.read_text(encoding="utf-8").count("<img")
        print(f"\nThe report of `quick`: {count} pictures, {path.stat().st_size / 1e6:.1f} MB, {spent:.1f} s")


if __name__ == "__main__":
    main()
