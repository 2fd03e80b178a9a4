"""A small tanh network fitted by least squares, for the delta method and the bootstrap. It needs no TensorFlow."""

import numpy as np

from tripspan.models.network import Network, initial_layer
from tripspan.models.scaling import InputScale, TargetScale

# The penalty on the sum of squared parameters, beside the sum of squared standardised errors.
WEIGHT_DECAY = 0.1


def fit_small_network(
    x: np.ndarray, y: np.ndarray, units: int, iterations: int, log_target: bool, rng: np.random.Generator
) -> Network:
    from scipy.optimize import minimize

    inputs, target = InputScale.fit(x), TargetScale.fit(y, log_target)
    design, z = with_intercept(inputs.apply(x)), target.apply(y).astype(np.float32)

    def unpack(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        first, second, bias = np.split(parameters.astype(np.float32), [-units - 1, -1])
        return first.reshape(-1, units), second, bias

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        first, second, bias = unpack(parameters)
        hidden = np.tanh(first.T @ design.T)
        errors = second @ hidden + bias - z
        slopes = ((1 - hidden * hidden) * errors) @ design * second[:, None]
        gradient = np.concatenate([slopes.T.ravel(), hidden @ errors, [errors.sum()]]) + WEIGHT_DECAY * parameters
        loss = np.square(errors).sum(dtype=np.float64) + WEIGHT_DECAY * parameters @ parameters
        return loss / (2 * len(z)), gradient / len(z)

    start = np.concatenate([np.vstack(initial_layer(design[:, :-1], units, rng)).ravel(), np.zeros(units + 1)])
    fitted = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": iterations})
    first, second, bias = unpack(fitted.x)
    return Network(inputs, first[:-1], first[-1], second[:, None], bias, target)


def with_intercept(x: np.ndarray) -> np.ndarray:
    return np.column_stack([x, np.ones(len(x), x.dtype)])


def jacobian(network: Network, x: np.ndarray) -> np.ndarray:
    """The gradient of the output with respect to every weight and bias, a row for each row of `x`."""
    hidden = network.hidden(x)
    slopes = (1 - hidden * hidden) * network.output_weights[:, 0]
    first = with_intercept(network.inputs.apply(x))[:, :, None] * slopes[:, None, :]
    return np.column_stack([first.reshape(len(x), -1), with_intercept(hidden)])
