"""Comparing a gradient model with finite differences of its model, both run on LiteRT."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def call(path, inputs, *, xnnpack=True):
    """A new interpreter each time, so that a model with state always starts from the same one."""
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    resolver = OpResolverType.AUTO if xnnpack else plain
    interpreter = Interpreter(str(path), experimental_op_resolver_type=resolver, num_threads=1)
    interpreter.allocate_tensors()
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]


def seeded_inputs(path, rng, scale=1):
    """Floats are positive, so that roots and logarithms are defined. Other inputs are 0 or 1."""
    return [
        np.asarray(
            rng.uniform(0.1, 1, d["shape"]) * scale
            if d["dtype"] == np.float32
            else rng.integers(0, 2, d["shape"]),
            d["dtype"],
        )
        for d in Interpreter(str(path)).get_input_details()
    ]


def floats(arrays):
    return [array for array in arrays if array.dtype.kind == "f"]


def dot(xs, ys):
    return sum(
        float(np.vdot(x.astype(float), y.astype(float))) for x, y in zip(xs, ys, strict=True)
    )


def unit(arrays):
    length = dot(arrays, arrays) ** 0.5 or 1
    return [array / length for array in arrays]


def disagreement(model, gradient_model, *, enough=1e-3, xnnpack=True, scale=1):
    """Return the relative error of one directional derivative, at the best step.

    Long steps cross kinks and short ones drown in rounding, so several are tried. The direction is
    noise plus the claimed gradient, along which the change stands clear of the rounding.
    """
    rng = np.random.default_rng(0)
    inputs = seeded_inputs(model, rng, scale)
    cotangents = [
        np.asarray(rng.normal(size=y.shape), y.dtype) for y in floats(call(model, inputs))
    ]
    gradients = call(gradient_model, inputs + cotangents, xnnpack=xnnpack)
    assert [g.shape for g in gradients] == [x.shape for x in floats(inputs)]
    assert all(np.isfinite(g).all() for g in gradients)
    noise = unit([rng.normal(size=g.shape) for g in gradients])
    direction = [a + b / 2 for a, b in zip(unit(gradients), noise, strict=True)]
    claimed = dot(gradients, direction)

    def value(step):
        moves = iter(direction)
        moved = [
            np.asarray(x + step * next(moves), x.dtype) if x.dtype.kind == "f" else x
            for x in inputs
        ]
        return dot(floats(call(model, moved)), cotangents)

    best = np.inf
    for step in (1e-2, 1e-3, 1e-1, 1e-4, 1):
        measured = (value(step) - value(-step)) / (2 * step)
        best = min(best, abs(measured - claimed) / max(abs(measured), abs(claimed), 1e-30))
        if best < enough:
            break
    return best
