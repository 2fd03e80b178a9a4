"""The plain, dropout and Gaussian networks, trained in Keras. Nothing else in tripspan imports TensorFlow."""

import os
import threading
from typing import Any

import numpy as np

from tripspan.models.base import VALIDATION_ROWS, TrainingData, allowed_threads, random_numbers
from tripspan.models.network import LOG_VARIANCE_LIMIT, DropoutNetwork, GaussianNetwork, Network, initial_layer
from tripspan.models.options import NetworkOptions
from tripspan.models.scaling import InputScale, TargetScale

_MOST_EPOCHS = 200
_CHECKS = 20
_STEPS_PER_CALL = 500
# Errors beyond this many standard deviations of the target count linearly, so that a meter left running does no harm.
_HUBER_DELTA = 0.2
_importing = threading.Lock()


def load_tensorflow() -> tuple[Any, Any]:
    """TensorFlow and Keras, quiet unless the environment says otherwise."""
    environment = {
        "KERAS_BACKEND": "tensorflow",
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "TF_ENABLE_ONEDNN_OPTS": "0",
        # Batches are too small to share out, and one thread rounds the same way on every machine size.
        "TF_NUM_INTRAOP_THREADS": "1",
        "TF_NUM_INTEROP_THREADS": str(allowed_threads()),
    }
    with _importing:
        for name, value in environment.items():
            os.environ.setdefault(name, value)
        import keras
        import tensorflow

    return tensorflow, keras


def fit_network(data: TrainingData, options: NetworkOptions, seed: int) -> Network:
    return train(data, options, seed)[0]


def fit_dropout(data: TrainingData, options: NetworkOptions, seed: int) -> DropoutNetwork:
    return DropoutNetwork(train(data, options, seed, dropout=options.dropout)[0], options.dropout)


def fit_gaussian(data: TrainingData, options: NetworkOptions, seed: int) -> GaussianNetwork:
    return GaussianNetwork(train(data, options, seed, gaussian=True)[0])


def train(
    data: TrainingData, options: NetworkOptions, seed: int, dropout: float = 0, gaussian: bool = False
) -> tuple[Network, Any]:
    """The exported network, and the Keras model that it came from, which works on standardised values."""
    _, keras = load_tensorflow()
    rng = random_numbers(seed)
    inputs, target = InputScale.fit(data.x), TargetScale.fit(data.y, options.log_target)

    def standardise(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return inputs.apply(x), target.apply(y).astype(np.float32)[:, None]

    x, y = standardise(data.x, data.y)
    # Damping the output lets the hidden layer learn at a rate that would make a wide output layer diverge.
    damping = options.units**-0.5 / 3
    model = keras.Sequential(
        [
            keras.Input(x.shape[1:]),
            keras.layers.Dense(options.units, "tanh", kernel_initializer="zeros"),
            keras.layers.Dropout(dropout, seed=int(rng.integers(1, 2**30))),
            keras.layers.Dense(2 if gaussian else 1, kernel_initializer="zeros"),
            keras.layers.Rescaling(damping),
        ]
    )
    model.layers[0].set_weights(initial_layer(x, options.units, rng))
    validation = standardise(data.x_validation[:VALIDATION_ROWS], data.y_validation[:VALIDATION_ROWS])
    _optimise(model, _gaussian_loss if gaussian else keras.losses.Huber(_HUBER_DELTA), (x, y), validation, options, rng)
    weights, biases, output_weights, output_biases = model.get_weights()
    return Network(inputs, weights, biases, damping * output_weights, damping * output_biases, target), model


def _gaussian_loss(y: Any, output: Any) -> Any:
    """The negative log-likelihood, less its constant."""
    from keras import ops

    log_variance = ops.clip(output[:, 1:], -LOG_VARIANCE_LIMIT, LOG_VARIANCE_LIMIT)
    return ops.mean(log_variance + ops.square(y - output[:, :1]) * ops.exp(-log_variance)) / 2


def _optimise(
    model: Any,
    loss: Any,
    training: tuple[np.ndarray, np.ndarray],
    validation: tuple[np.ndarray, np.ndarray],
    options: NetworkOptions,
    rng: np.random.Generator,
) -> None:
    """Adam on a cosine schedule. The model ends with the weights that did best on the validation rows."""
    tf, keras = load_tensorflow()
    x, y = training
    steps = min(options.steps, max(_MOST_EPOCHS * len(y) // options.batch_rows, 500))
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps - steps // 20, warmup_target=options.learning_rate, warmup_steps=steps // 20
    )
    optimiser = keras.optimizers.Adam(rate, beta_2=0.99, global_clipnorm=1.0)
    optimiser.build(model.trainable_variables)

    # Many steps in one graph call: `Model.fit` spends longer on fetching a batch this small than on learning from it.
    def take_steps(batches: Any, targets: Any) -> None:
        def step(index: Any) -> list[Any]:
            with tf.GradientTape() as tape:
                value = loss(targets[index], model(batches[index], training=True))
            optimiser.apply(tape.gradient(value, model.trainable_variables), model.trainable_variables)
            return [index + 1]

        tf.while_loop(lambda index: index < tf.shape(batches)[0], step, [0], parallel_iterations=1)

    shapes = [tf.TensorSpec((None, options.batch_rows, array.shape[1])) for array in training]
    run = tf.function(take_steps, autograph=False).get_concrete_function(*shapes)
    per_call = min(steps // _CHECKS, _STEPS_PER_CALL)
    best_loss, best_weights = np.inf, model.get_weights()
    for done in range(0, steps, per_call):
        rows = rng.integers(len(y), size=(min(per_call, steps - done), options.batch_rows))
        run(tf.constant(x[rows]), tf.constant(y[rows]))
        current = float(loss(validation[1], model(validation[0])))
        if current < best_loss:
            best_loss, best_weights = current, model.get_weights()
    model.set_weights(best_weights)
