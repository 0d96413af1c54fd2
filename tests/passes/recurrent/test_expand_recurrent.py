"""Recurrent layers as plain ops: the same numbers from call to call, and why some stay."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.graphs import build, quantized, tensor, to_tflite
from support.hard_values import shapes_of
from support.recurrent import Parts, layer, run_in_turn, variable
from support.rules import REGISTRY, assert_same, op_names, seeded
from xtac import compiler
from xtac.compiler.verification.half import in_float16
from xtac.compiler.verification.tolerance import FLOAT, FLOAT_AFTER_QUANTIZED, INEXACT
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.passes.framework.verifier import verify
from xtac.passes.recurrent.expand_recurrent import ExpandRecurrent

LSTM, TWO_WAY_LSTM = tfl.UnidirectionalSequenceLSTMOp, tfl.BidirectionalSequenceLSTMOp
RNN, TWO_WAY_RNN = tfl.UnidirectionalSequenceRNNOp, tfl.BidirectionalSequenceRNNOp


def expand(module, **options):
    """Return the last warning."""
    ctx = REGISTRY.context()
    ExpandRecurrent(**options).apply(ctx, module)
    verify(module)
    return ctx.diagnostics[-1].message if ctx.diagnostics else None


def calls_of(module, scales=(1, 0, 30, 1e-3, 1), steps=4):
    rng, shapes = np.random.default_rng(0), shapes_of(main_function(module).args, steps)
    return [[rng.uniform(-n, n, shape).astype(np.float32) for shape in shapes] for n in scales]


def assert_expands(module, share=FLOAT, calls=None, **options):
    calls = calls or calls_of(module)
    wanted = run_in_turn(module, calls)
    assert "reset_all_variables()" in expand(module, **options)
    assert not any("tfl.is_variable" in op.attributes for op in module.walk())
    for before, after in zip(wanted, run_in_turn(module, calls), strict=True):
        assert_same(before, after, share)
    return calls, wanted


@st.composite
def layers(draw):
    def among(*choices):
        return draw(st.sampled_from(choices))

    kind = among(LSTM, LSTM, TWO_WAY_LSTM, tfl.LSTMOp, tfl.RNNOp, RNN, TWO_WAY_RNN, tfl.SVDFOp)
    names, options = kind.declaration.options, {"batch": among(1, 2), "steps": among(1, 3)}
    options["weights"] = among("float32", "float32", "float16", "dequantized", "int8", "uint8")
    for name in ("time_major", "merge_outputs", "asymmetric_quantize_inputs"):
        options |= {name: draw(st.booleans())} if name in names else {}
    features = draw(st.sets(st.sampled_from(["cifg", "peephole", "projection", "projection_bias"])))
    activations = ["TANH", "RELU6", "RELU_N1_TO_1"]
    if "cell_clip" in names:
        options |= {"cell_clip": among(0.0, 0.5), "proj_clip": among(0.0, 0.3)}
    else:
        activations += ["RELU", "NONE"]
    if kind in (LSTM, tfl.LSTMOp) and draw(st.booleans()):
        features.add("norm")
    if "merge_outputs" in names:
        options["aux"] = among(None, "weighted", "backward")
    # What LiteRT's own kernels get wrong.
    if kind is TWO_WAY_LSTM and options["merge_outputs"] and not options["time_major"]:
        options["batch"] = 1
    if kind is TWO_WAY_RNN and "int8" in options["weights"]:
        options["time_major"] = False
    module = layer(kind, features, fused_activation_function=among(*activations), **options)
    return module, FLOAT_AFTER_QUANTIZED if "int8" in options["weights"] else FLOAT


@seeded
@given(layers(), st.sampled_from([0, 1]))
def test_every_layer_gives_the_same_from_call_to_call(drawn, room):
    assert_expands(*drawn, room=room)


@pytest.mark.parametrize(
    "module",
    [
        lambda: layer(LSTM, ["diagonal"], diagonal_recurrent_tensors=True),
        lambda: layer(tfl.BasicLSTMOp),
        lambda: layer(tfl.SVDFOp, ["no_bias"], steps=1, rank=1),
        lambda: layer(TWO_WAY_RNN, aux="backward"),
        lambda: layer(TWO_WAY_RNN, aux="backward", time_major=True),
        lambda: layer(TWO_WAY_LSTM, aux="weighted", merge_outputs=True, batch=1),
    ],
)
def test_rare_forms(module):
    assert_expands(module())


@pytest.mark.parametrize("features", [(), ("norm",)])
def test_float16_holds_zeros_and_large_sums(features):
    module = layer(LSTM, features)
    calls = calls_of(module, (0, 1, 1e-2, 1000))
    _, wanted = assert_expands(module, calls=calls, target="litert-gpu")
    for before, after in zip(wanted, run_in_turn(in_float16(module), calls), strict=True):
        assert_same(before, after, INEXACT)


@pytest.mark.parametrize("time_major", [False, True])
def test_a_dynamic_length_stays_resizable(time_major):
    for steps in (1, 7):
        module = layer(TWO_WAY_LSTM, steps=-1, time_major=time_major)
        assert_expands(module, calls=calls_of(module, steps=steps))
        assert op_names(module).count("while") == 2


def test_another_static_length_raises():
    module = layer(LSTM, batch=1, steps=3)
    expand(module)
    with pytest.raises(RuntimeError):
        run_in_turn(module, [[np.zeros((1, 6, 5), np.float32)]])


@pytest.mark.parametrize(("steps", "loops"), [(25, 0), (60, 1)])
def test_unrolling_ends_where_the_file_would_grow_too_much(steps, loops):
    module = layer(LSTM, steps=steps, cell_clip=10.0)
    size = len(to_tflite(module))
    expand(module)
    assert op_names(module).count("while") == loops
    assert len(to_tflite(module)) < size + 64_000


@pytest.mark.parametrize("weights", ["float32", "float16", "dequantized", "int8"])
def test_the_steps_share_weights_that_are_no_wider(weights):
    module = layer(LSTM, weights=weights, depth=128, units=128)
    size = len(to_tflite(module))
    expand(module)
    assert len(to_tflite(module)) < size + 30_000


def stacked(b, x):
    parts = Parts(b)
    first, second = parts.rnn(1, 4, 4), parts.rnn(1, 4, 4)
    old = b.op(tfl.NegOp, first[-1])
    y = b.op(tfl.RNNOp, x, *first, fused_activation_function="TANH")
    y = b.op(tfl.RNNOp, y, *second, fused_activation_function="TANH")
    y = b.op(tfl.RNNOp, y, *second[:-1], first[-1], fused_activation_function="TANH")
    return y, old, b.op(tfl.NegOp, first[-1])


def test_state_that_is_shared_or_read_keeps_its_order():
    assert_expands(build(stacked, tensor(1, 4)))


def test_several_layers_leave_one_partition(tmp_path):
    source = tmp_path / "in.tflite"
    source.write_bytes(to_tflite(build(stacked, tensor(1, 4))))
    done = compiler.compile(source, "litert-gpu", tmp_path / "out.tflite")
    left = {finding.op for cause in done.after.causes for finding in cause.findings}
    assert left == {"CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"}
    assert not any(cause.strands for cause in done.after.causes)
    assert (done.verification.status, done.passes) == ("same", ("tfl-expand-recurrent",))


def test_a_target_that_loads_the_layer_keeps_it():
    module = layer(LSTM)
    assert expand(module, target="xnnpack") is None
    assert op_names(module) == ["unidirectional_sequence_lstm"]


def integer_svdf(b, x):
    rng = np.random.default_rng(0)
    features = b.constant(rng.integers(-127, 127, (8, 5)), quantized(0.01))
    times = b.constant(rng.integers(-999, 999, (8, 3)), quantized(0.001, bits=16))
    bias = b.constant(rng.integers(-9999, 9999, 4), quantized(1e-7, bits=32))
    state = variable(b, 1, 24, of=quantized(1e-4, bits=16))
    options = {"rank": 2, "fused_activation_function": "RELU", "element": quantized(0.05, -100)}
    return b.op(tfl.SVDFOp, x, features, times, bias, state, **options)


def test_integers_need_the_inexact_flag():
    module = build(integer_svdf, tensor(1, 5, of=quantized(0.02)))
    assert "--allow-inexact" in expand(module)
    calls = [[x] for x in np.random.default_rng(0).integers(-128, 127, (6, 1, 5), np.int8)]
    assert_expands(module, INEXACT, calls, allow_inexact=True)


def with_computed_weights(b, x, weights):
    return b.op(tfl.RNNOp, x, weights, *Parts(b).rnn(1, 4, 4)[1:])


def with_given_state(b, x, state):
    return b.op(tfl.RNNOp, x, *Parts(b).rnn(1, 4, 4)[:-1], state)


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (lambda: layer(LSTM, fused_activation_function="NONE"), "memory that it has not set"),
        (lambda: layer(RNN, fused_activation_function="SIGN_BIT"), "its activation is SIGN_BIT"),
        (lambda: layer(TWO_WAY_LSTM, merge_outputs=True), "reads past its state"),
        (lambda: layer(TWO_WAY_RNN, weights="int8", time_major=True), "once for each step"),
        (lambda: build(with_computed_weights, tensor(1, 4), tensor(4, 4)), "computed at run time"),
        (lambda: build(with_given_state, tensor(1, 4), tensor(1, 4)), "not a variable tensor"),
    ],
)
def test_a_layer_that_stays_says_why(module, reason):
    module = module()
    before = to_tflite(module)
    assert reason in expand(module)
    assert to_tflite(module) == before
