"""The steps of TensorFlow's optimizers, as arithmetic on their variables."""

from __future__ import annotations

from xdsl.ir import Operation

from xtac.dialects.tf.attributes import flag
from xtac.passes.cluster.terms import Term, Variable, decomposes


@decomposes("ResourceApplyGradientDescent")
def _gradient_descent(op: Operation, var: Variable, rate: Term, grad: Term) -> None:
    var.set(var - grad * rate)


@decomposes("ResourceApplyMomentum")
def _momentum(op: Operation, var: Variable, accum: Variable, *terms: Term) -> None:
    rate, grad, momentum = terms
    accum.set(accum * momentum + grad)
    var.set(var - (grad + accum * momentum if flag(op, "use_nesterov") else accum) * rate)


@decomposes("ResourceApplyKerasMomentum")
def _keras_momentum(op: Operation, var: Variable, accum: Variable, *terms: Term) -> None:
    rate, grad, momentum = terms
    step = grad * rate
    accum.set(accum * momentum - step)
    var.set(var + (accum * momentum - step if flag(op, "use_nesterov") else accum))


@decomposes("ResourceApplyAdagrad ResourceApplyAdagradV2")
def _adagrad(op: Operation, var: Variable, accum: Variable, *terms: Term) -> None:
    rate, *epsilon, grad = terms
    if flag(op, "update_slots", True):
        accum.set(accum + grad * grad)
    var.set(var - grad * rate / sum(epsilon, accum.sqrt()))


@decomposes("ResourceApplyAdadelta")
def _adadelta(op: Operation, var: Variable, accum: Variable, moved: Variable, *terms: Term) -> None:
    rate, rho, epsilon, grad = terms
    accum.set(accum * rho + grad * grad * (1 - rho))
    step = (moved + epsilon).sqrt() / (accum + epsilon).sqrt() * grad
    var.set(var - step * rate)
    moved.set(moved * rho + step * step * (1 - rho))


@decomposes("ResourceApplyRMSProp ResourceApplyCenteredRMSProp")
def _rms_prop(op: Operation, var: Variable, *terms: Variable) -> None:
    *means, square, velocity, rate, rho, momentum, epsilon, grad = terms
    square.set(square + (grad * grad - square) * (1 - rho))
    spread: Term = square
    for mean in means:
        mean.set(mean + (grad - mean) * (1 - rho))
        spread = square - mean * mean
    velocity.set(velocity * momentum + grad * rate / (spread + epsilon).sqrt())
    var.set(var - velocity)


@decomposes("ResourceApplyAdam ResourceApplyAdamWithAmsgrad")
def _adam(op: Operation, var: Variable, m: Variable, v: Variable, *terms: Variable) -> None:
    *peaks, beta1_power, beta2_power, rate, beta1, beta2, epsilon, grad = terms
    alpha = rate * (1 - beta2_power).sqrt() / (1 - beta1_power)
    m.set(m + (grad - m) * (1 - beta1))
    v.set(v + (grad * grad - v) * (1 - beta2))
    for peak in peaks:
        peak.set(peak.apply("Maximum", v))
    direction = grad * (1 - beta1) + m * beta1 if flag(op, "use_nesterov") else m
    var.set(var - direction * alpha / ((peaks[0] if peaks else v).sqrt() + epsilon))


@decomposes("ResourceApplyAdaMax")
def _adamax(op: Operation, var: Variable, m: Variable, v: Variable, *terms: Term) -> None:
    beta1_power, rate, beta1, beta2, epsilon, grad = terms
    m.set(m + (grad - m) * (1 - beta1))
    v.set((v * beta2).apply("Maximum", grad.apply("Abs")))
    var.set(var - m / (v + epsilon) * (rate / (1 - beta1_power)))


def _shrink(var: Variable, rate: Term, l1: Term, l2: Term, grad: Term) -> None:
    moved = var - grad * rate
    excess = (moved.apply("Abs") - rate * l1).apply("Maximum", var.number(0))
    var.set(moved.apply("Sign") * excess / (rate * l2 + var.number(1)))


@decomposes("ResourceApplyProximalGradientDescent")
def _proximal_descent(op: Operation, var: Variable, *terms: Term) -> None:
    _shrink(var, *terms)


@decomposes("ResourceApplyProximalAdagrad")
def _proximal_adagrad(op: Operation, var: Variable, accum: Variable, *terms: Term) -> None:
    rate, l1, l2, grad = terms
    accum.set(accum + grad * grad)
    _shrink(var, rate / accum.sqrt(), l1, l2, grad)


@decomposes("ResourceApplyFtrl ResourceApplyFtrlV2")
def _ftrl(op: Operation, var: Variable, accum: Variable, linear: Variable, *terms: Term) -> None:
    grad, rate, l1, l2, *shrinkages, rate_power = terms
    exponent = rate_power.apply("Neg")
    old = accum.apply("Pow", exponent)
    accum.set(accum + grad * grad)
    new = accum.apply("Pow", exponent)
    for shrinkage in shrinkages:
        grad = grad + var * (shrinkage + shrinkage)
    if flag(op, "multiply_linear_by_lr"):
        linear.set(linear + (grad * rate - (new - old) * var))
        l1, quadratic = l1 * rate, new + (l2 + l2) * rate
    else:
        linear.set(linear + (grad - (new - old) / rate * var))
        quadratic = new / rate + (l2 + l2)
    weight = (linear.apply("Sign") * l1 - linear) / quadratic
    var.set(weight.where_greater(linear.apply("Abs"), l1))
