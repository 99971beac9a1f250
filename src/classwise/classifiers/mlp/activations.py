"""The hidden layers' activation functions, each with its derivative."""

from classwise.classifiers.losses import sigmoid
from classwise.runtime.jit import inline
from classwise.runtime.vector import Vec, maximum, splat, where

ACTIVATIONS = ("identity", "logistic", "tanh", "relu", "silu")
IDENTITY, LOGISTIC, TANH, RELU, SILU = range(len(ACTIVATIONS))


@inline
def activate(kind: int, z: Vec) -> tuple[Vec, Vec]:
    """Return the activation `ACTIVATIONS[kind]` at `z`, and its derivative. NaN propagates."""
    one = splat(1, z)
    if kind == RELU:
        return maximum(0, z), where(z > 0, one, 0)
    if kind == IDENTITY:
        return z, one
    s = sigmoid(z + z if kind == TANH else z)  # tanh(z) = 2 sigmoid(2z) - 1
    derivative = s - s * s
    if kind == SILU:
        return z * s, s + z * derivative
    if kind == TANH:
        return s + s - one, 4 * derivative
    return s, derivative
