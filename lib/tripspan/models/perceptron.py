"""A small ReLU network with embeddings, trained in NumPy: the default run must not wait for TensorFlow."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tripspan.models.base import blocks
from tripspan.saving import saved

# Small enough that a chunk's activations stay in the processor's cache.
_CHUNK_ROWS = 1024

LossGradient = Callable[[np.ndarray, np.ndarray], np.ndarray]
DrawEpoch = Callable[[np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class Examples:
    """Numbers of about unit scale, categories as rows of one embedding table, and targets."""

    numbers: np.ndarray
    categories: np.ndarray
    target: np.ndarray

    @classmethod
    def join(cls, parts: list["Examples"]) -> "Examples":
        columns = zip(*((part.numbers, part.categories, part.target) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __getitem__(self, rows: np.ndarray | slice) -> "Examples":
        return Examples(self.numbers[rows], self.categories[rows], self.target[rows])

    def __len__(self) -> int:
        return len(self.target)


@dataclass(frozen=True)
class Schedule:
    hidden: tuple[int, ...]
    embedding_size: int
    steps: int
    batch_rows: int = 512
    learning_rate: float = 4e-3
    weight_decay: float = 0.05
    embedding_decay: float = 1.0


@saved("perceptron")
@dataclass(frozen=True)
class Perceptron:
    embeddings: np.ndarray
    weights: list[np.ndarray]
    biases: list[np.ndarray]

    def activations(self, numbers: np.ndarray, categories: np.ndarray) -> list[np.ndarray]:
        embedded = self.embeddings.take(categories, axis=0).reshape(len(numbers), -1)
        layers = [np.concatenate([numbers, embedded], axis=1)]
        for weight, bias in zip(self.weights, self.biases, strict=True):
            if len(layers) > 1:
                np.maximum(layers[-1], 0, out=layers[-1])
            layers.append(layers[-1] @ weight)
            layers[-1] += bias
        return layers

    def predict(self, numbers: np.ndarray, categories: np.ndarray) -> np.ndarray:
        outputs = np.empty((len(numbers), len(self.biases[-1])), np.float32)
        for rows in blocks(len(numbers), _CHUNK_ROWS):
            outputs[rows] = self.activations(numbers[rows], categories[rows])[-1]
        return outputs


def _as_network(flat: np.ndarray, shapes: list[tuple[int, ...]]) -> Perceptron:
    """Views of one vector, so that the optimiser updates every layer in a few array operations."""
    ends = np.cumsum([np.prod(shape) for shape in shapes])[:-1]
    parts = [part.reshape(shape) for part, shape in zip(np.split(flat, ends), shapes, strict=True)]
    return Perceptron(parts[0], parts[1::2], parts[2::2])


def _backpropagate(network: Perceptron, batch: Examples, loss_gradient: LossGradient, into: Perceptron) -> None:
    layers = network.activations(batch.numbers, batch.categories)
    upstream = loss_gradient(layers[-1], batch.target) / np.float32(len(batch))
    ones = np.ones(len(batch), np.float32)
    for depth in reversed(range(len(network.weights))):
        np.matmul(layers[depth].T, upstream, out=into.weights[depth])
        np.matmul(ones, upstream, out=into.biases[depth])
        if depth:
            upstream = upstream @ network.weights[depth].T
            upstream *= layers[depth] > 0
    size = network.embeddings.shape[1]
    embedded = upstream @ network.weights[0][batch.numbers.shape[1] :].T
    slots = batch.categories[:, :, None] * size + np.arange(size)
    into.embeddings[:] = 0
    np.add.at(into.embeddings.reshape(-1), slots.ravel(), embedded.ravel())


def _batches(draw_epoch: DrawEpoch, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        rows = rng.permutation(draw_epoch(rng))
        for start in range(0, max(len(rows) - size, 0) + 1, size):
            yield rows[start : start + size]


def train(
    examples: Examples,
    draw_epoch: DrawEpoch,
    category_count: int,
    output_count: int,
    loss_gradient: LossGradient,
    schedule: Schedule,
    seed: int,
) -> Perceptron:
    """AdamW with a warm-up and a linear decay. `draw_epoch` picks the examples of each epoch."""
    rng = np.random.default_rng(seed)
    batches = _batches(draw_epoch, schedule.batch_rows, rng)
    inputs = examples.numbers.shape[1] + examples.categories.shape[1] * schedule.embedding_size
    shapes: list[tuple[int, ...]] = [(category_count, schedule.embedding_size)]
    for fan_in, fan_out in pairwise([inputs, *schedule.hidden, output_count]):
        shapes += [(fan_in, fan_out), (fan_out,)]
    parameters, gradient, momentum, square, decay, update = np.zeros((6, sum(map(np.prod, shapes))), np.float32)
    network, gradients, decays = (_as_network(flat, shapes) for flat in (parameters, gradient, decay))
    for weight, weight_decay in zip(network.weights, decays.weights, strict=True):
        weight[:] = rng.normal(0, len(weight) ** -0.5, weight.shape)
        weight_decay[:] = schedule.weight_decay
    network.weights[-1] *= 0.1
    decays.embeddings[:] = schedule.embedding_decay

    for step in range(1, schedule.steps + 1):
        _backpropagate(network, examples[next(batches)], loss_gradient, gradients)
        # Keeps unused parameters clear of subnormal numbers, which processors handle very slowly.
        gradient += np.float32(1e-15)
        momentum += np.float32(0.1) * (gradient - momentum)
        square += np.float32(max(0.005, 1 / step)) * (gradient * gradient - square)
        np.divide(momentum, np.sqrt(square) + np.float32(1e-7), out=update)
        update += decay * parameters
        progress = step / schedule.steps
        update *= np.float32(schedule.learning_rate * min(progress / 0.03, 1.02 - progress))
        parameters -= update
        if step % 100 == 0:
            parameters[np.abs(parameters) < 1e-12] = 0
    return network
