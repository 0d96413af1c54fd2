"""The fused updates of TensorFlow's optimizers, on whole variables and on chosen rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.elementwise import absolute, maximum, power, rsqrt, sign, sqrt
from xtac.dialects.tf.kernels.store import Variable
from xtac.dialects.tf.kernels.tensor import Tensor, where


class _Rows:
    """Some rows of a variable, to which a dense update applies."""

    def __init__(self, variable: Variable, indices: Tensor) -> None:
        self._variable, self._indices = variable, m.expand(indices, 1)

    def read(self) -> Tensor:
        return m.gather_nd(self._variable.read(), self._indices)

    def write(self, rows: Tensor) -> None:
        self._variable.write(m.scatter_nd("replace", self._variable.read(), self._indices, rows))


def _update(name: str, indices_at: int = 0) -> Callable[[Callable[..., None]], None]:
    """The sparse form, if there is one, has distinct row numbers as operand `indices_at`."""

    def add(dense: Callable[..., None]) -> None:
        @wraps(dense)
        def sparse(*operands: Any, **options: Any) -> None:
            rest, indices = operands[:indices_at] + operands[indices_at + 1 :], operands[indices_at]
            dense(*(_Rows(x, indices) if isinstance(x, Variable) else x for x in rest), **options)

        defines(f"ResourceApply{name}")(dense)
        if indices_at:
            defines(f"ResourceSparseApply{name}")(sparse)

    return add


def _set(variable: Variable, value: Tensor) -> Tensor:
    variable.write(value)
    return value


def _average(variable: Variable, new: Tensor, decay: Tensor) -> Tensor:
    old = variable.read()
    return _set(variable, old + (new - old) * (1 - decay))


def _descend(variable: Variable, step: Tensor) -> None:
    variable.write(variable.read() - step)


@_update("GradientDescent")
def _gradient_descent(w: Variable, rate: Tensor, g: Tensor) -> None:
    _descend(w, rate * g)


@_update("Momentum", 4)
def _momentum(
    w: Variable, v: Variable, rate: Tensor, g: Tensor, mu: Tensor, *, use_nesterov: bool = False
) -> None:
    velocity = _set(v, v.read() * mu + g)
    _descend(w, g * rate + velocity * mu * rate if use_nesterov else velocity * rate)


@_update("KerasMomentum", 4)
def _keras_momentum(
    w: Variable, v: Variable, rate: Tensor, g: Tensor, mu: Tensor, *, use_nesterov: bool = False
) -> None:
    velocity = _set(v, v.read() * mu - g * rate)
    w.write(w.read() + (velocity * mu - g * rate if use_nesterov else velocity))


@_update("Adam")
def _adam(
    w: Variable, mean: Variable, v: Variable, *rest: Tensor, use_nesterov: bool = False
) -> None:
    power1, power2, rate, beta1, beta2, epsilon, g = rest
    first, second = _average(mean, g, beta1), _average(v, g * g, beta2)
    first = g * (1 - beta1) + beta1 * first if use_nesterov else first
    _descend(w, first * (rate * sqrt(1 - power2) / (1 - power1)) / (sqrt(second) + epsilon))


@_update("AdamWithAmsgrad")
def _amsgrad(w: Variable, mean: Variable, v: Variable, peak: Variable, *rest: Tensor) -> None:
    power1, power2, rate, beta1, beta2, epsilon, g = rest
    first = _average(mean, g, beta1)
    second = _set(peak, maximum(peak.read(), _average(v, g * g, beta2)))
    _descend(w, first * (rate * sqrt(1 - power2) / (1 - power1)) / (sqrt(second) + epsilon))


@_update("AdaMax")
def _adamax(w: Variable, mean: Variable, v: Variable, *rest: Tensor) -> None:
    power1, rate, beta1, beta2, epsilon, g = rest
    peak = _set(v, maximum(beta2 * v.read(), absolute(g)))
    _descend(w, rate / (1 - power1) * (_average(mean, g, beta1) / (peak + epsilon)))


@_update("Adagrad", 4)
def _adagrad(
    w: Variable, total: Variable, rate: Tensor, g: Tensor, *, update_slots: bool = True
) -> None:
    squares = _set(total, total.read() + g * g) if update_slots else total.read()
    _descend(w, g * rate * rsqrt(squares))


@_update("AdagradV2", 5)
def _adagrad_v2(w: Variable, total: Variable, *rest: Tensor, update_slots: bool = True) -> None:
    rate, epsilon, g = rest
    squares = _set(total, total.read() + g * g) if update_slots else total.read()
    _descend(w, g * rate / (sqrt(squares) + epsilon))


@_update("Adadelta", 7)
def _adadelta(w: Variable, squares: Variable, steps: Variable, *rest: Tensor) -> None:
    rate, rho, epsilon, g = rest
    step = sqrt(steps.read() + epsilon) * rsqrt(_average(squares, g * g, rho) + epsilon) * g
    _average(steps, step * step, rho)
    _descend(w, step * rate)


@_update("RMSProp", 8)
def _rms_prop(w: Variable, squares: Variable, v: Variable, *rest: Tensor) -> None:
    rate, rho, mu, epsilon, g = rest
    _descend(w, _set(v, v.read() * mu + g * rate * rsqrt(_average(squares, g * g, rho) + epsilon)))


@_update("CenteredRMSProp", 9)
def _centered_rms_prop(
    w: Variable, means: Variable, squares: Variable, v: Variable, *rest: Tensor
) -> None:
    rate, rho, mu, epsilon, g = rest
    mean = _average(means, g, rho)
    variance = _average(squares, g * g, rho) - mean * mean
    _descend(w, _set(v, v.read() * mu + g * rate * rsqrt(variance + epsilon)))


def _shrunk(x: Tensor, rate: Tensor, l1: Tensor, l2: Tensor) -> Tensor:
    return sign(x) * maximum(absolute(x) - rate * l1, 0) / (1 + rate * l2)


@_update("ProximalGradientDescent", 5)
def _proximal_descent(w: Variable, rate: Tensor, l1: Tensor, l2: Tensor, g: Tensor) -> None:
    w.write(_shrunk(w.read() - rate * g, rate, l1, l2))


@_update("ProximalAdagrad", 6)
def _proximal_adagrad(w: Variable, total: Variable, *rest: Tensor) -> None:
    rate, l1, l2, g = rest
    rate = rate * rsqrt(_set(total, total.read() + g * g))
    w.write(_shrunk(w.read() - rate * g, rate, l1, l2))


def _ftrl(
    w: Variable,
    total: Variable,
    linear: Variable,
    *rest: Tensor,
    multiply_linear_by_lr: bool = False,
) -> None:
    g, rate, l1, l2, *shrinkage, exponent = rest
    old, weight = power(total.read(), -exponent), w.read()
    new = power(_set(total, total.read() + g * g), -exponent)
    g = g + 2 * shrinkage[0] * weight if shrinkage else g
    if multiply_linear_by_lr:
        change, l1, quadratic = g * rate - (new - old) * weight, l1 * rate, new + 2 * l2 * rate
    else:
        change, quadratic = g - (new - old) / rate * weight, new / rate + 2 * l2
    z = _set(linear, linear.read() + change)
    w.write(where(absolute(z) > l1, (l1 * sign(z) - z) / quadratic, 0))


_update("Ftrl", 4)(_ftrl)
_update("FtrlV2", 4)(_ftrl)
