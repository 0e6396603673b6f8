"""A network as a stream learner: one SGD step a minibatch, with or without experience replay."""

import math
from abc import abstractmethod

import numpy as np
from scipy.special import softmax

from streamlearn.baselines.tensors import as_tensor, check_device, torch
from streamlearn.core.archive import State, fill
from streamlearn.core.errors import FormatError, InputError, check_positive, check_seed, check_whole
from streamlearn.core.limits import check_model_bytes
from streamlearn.frames.prepare import Format, Resolution
from streamlearn.learners.classifier import Scores
from streamlearn.learners.framed import FrameClassifier

_MAX_GRADIENT_NORM = 5.0
_SCORED_AT_ONCE = 128


class GradientClassifier(FrameClassifier):
    """A network that takes a step on the cross-entropy whenever `minibatch` new samples are in.

    With `memory`, it also keeps that many samples, an even draw from the whole stream (reservoir sampling),
    and each step replays as many of them as there are new ones.
    """

    def __init__(
        self,
        learning_rate: float,
        minibatch: int,
        memory: int,
        resolution: Resolution,
        device: str,
        seed: int | None,
    ) -> None:
        super().__init__(resolution)
        check_positive("learning_rate", learning_rate)
        check_whole("minibatch", minibatch)
        check_whole("memory", memory, low=0)
        check_device(device)
        check_seed(seed)
        self.learning_rate, self.minibatch, self.memory = learning_rate, minibatch, memory
        self.device, self.seed = device, seed
        self._seen = 0
        self._known = 0  # the classes that have arrived; a block makes room for its classes before they do

    @abstractmethod
    def _tensors(self) -> dict[str, "torch.Tensor"]:
        """All that the network has learned. A step moves those that require a gradient."""

    @abstractmethod
    def _logits(self, x: "torch.Tensor", classes: int, training: bool) -> "torch.Tensor":
        """The network's outputs for the first `classes` classes."""

    @property
    def stored_samples(self) -> int:
        """The samples that are kept for replay."""
        return min(self.memory, self._seen - self._seen % self.minibatch)

    @property
    def nbytes(self) -> int:
        return super().nbytes + sum(t.nbytes for t in (self._tensors().values() if self.format else ()))

    def _build(self, frame_format: Format) -> None:
        shape = (self.minibatch + self.memory, *[2] * self.pairs, *frame_format.shape)
        check_model_bytes(4 * math.prod(shape), f"keeping {shape[0]:,} samples")
        self._samples = np.zeros(shape, np.float32)  # the minibatch that is filling, and then the memory
        self._columns = np.zeros(shape[0], np.int64)
        self._key = int(np.random.default_rng(self.seed).integers(2**62))

    def _forward(self, inputs: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            parts = as_tensor(inputs, self.device).split(_SCORED_AT_ONCE)
            logits = torch.cat([self._logits(part, len(self._classes), False) for part in parts])
        return logits.cpu().double().numpy()

    def _score(self, inputs: np.ndarray) -> Scores:
        return Scores(softmax(self._forward(inputs), axis=1))

    def _learn(self, inputs: np.ndarray, columns: np.ndarray, score: bool) -> Scores | None:
        known = np.maximum.accumulate([self._known, *(columns + 1)])  # before each sample, and at the end
        logits, start = [], 0
        while start < len(inputs):
            filled = self._seen % self.minibatch
            stop = min(len(inputs), start + self.minibatch - filled)
            if score:
                logits.append(self._forward(inputs[start:stop]))
            places = slice(filled, filled + stop - start)
            self._samples[places], self._columns[places] = inputs[start:stop], columns[start:stop]
            self._seen, self._known, start = self._seen + stop - start, int(known[stop]), stop
            if self._seen % self.minibatch == 0:
                self._step(np.random.default_rng([self._key, self._seen]))
        if not score:
            return None
        arrived = np.arange(len(self._classes)) < np.maximum(known[:-1, None], 1)
        return Scores(softmax(np.where(arrived, np.concatenate(logits), -np.inf), axis=1))

    def _step(self, rng: np.random.Generator) -> None:
        size, before = self.minibatch, self._seen - self.minibatch
        kept = min(self.memory, before)
        chosen = np.r_[:size, size + rng.choice(kept, min(kept, size), replace=False)]
        weights = [tensor for tensor in self._tensors().values() if tensor.requires_grad]
        with torch.inference_mode(False), torch.enable_grad():
            logits = self._logits(as_tensor(self._samples[chosen], self.device), self._known, True)
            targets = torch.from_numpy(self._columns[chosen]).to(self.device)
            loss = torch.nn.functional.cross_entropy(logits, targets)
            gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
        norm = math.hypot(*(float(torch.linalg.vector_norm(gradient)) for gradient in gradients))
        if not math.isfinite(norm):
            raise InputError(
                "the network's gradient is not finite: lower learning_rate, or check the network"
            )
        rate = self.learning_rate / max(1, norm / _MAX_GRADIENT_NORM)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.detach().sub_(gradient, alpha=rate)
        for index in range(size if self.memory else 0):
            number = before + index
            place = number if number < self.memory else int(rng.integers(number + 1))
            if place < self.memory:
                self._samples[size + place] = self._samples[index]
                self._columns[size + place] = self._columns[index]

    def _get_parts(self) -> State:
        return {
            "counts": [self._key, self._seen],
            "samples": self._samples.copy(),
            "columns": self._columns.copy(),
            "network": {name: t.detach().cpu().numpy().copy() for name, t in self._tensors().items()},
        }

    def _set_parts(self, state: State) -> None:
        for count in state["counts"]:
            check_whole("a stored count", count, low=0, high=2**62)
        self._key, self._seen = state["counts"]
        self._known = len(self._classes)
        fill(self._samples, state["samples"])
        fill(self._columns, state["columns"])
        if self._columns.min() < 0 or self._columns.max() >= self._known:
            raise FormatError("a stored sample has no class")
        for name, tensor in self._tensors().items():
            array = tensor.detach().cpu().numpy()
            fill(array, state["network"][name])
            tensor.detach().copy_(torch.from_numpy(array))
