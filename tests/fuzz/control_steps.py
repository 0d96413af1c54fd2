"""Steps for random graphs: loops, branches, variables and recurrent layers."""

import numpy as np

from fuzz import graph_steps
from support import control_flow
from support.control_flow import counted, set_by_slices, set_by_update, with_dynamic
from support.gpu_steps import dims, is_float, need
from support.recurrent import Parts, variable
from xtac.dialects import tfl
from xtac.dialects.tensors import facts, tensor_type
from xtac.dialects.tf_type import ResourceType

STEPS = {}


def step(function):
    STEPS[function.__name__] = function
    return function


def _same_type(m, x):
    """Return a few ops on `x` whose result has its type."""
    y = m.op(m.pick(tfl.AddOp, tfl.MulOp, tfl.MaximumOp), x, m.weights(m.narrower(dims(x)), x))
    axis = m.axis(len(dims(x)))
    # Other types may lack a kernel, which LiteRT does not notice until a body runs.
    steps = (graph_steps.function, graph_steps.arithmetic, graph_steps.clamp) * is_float(x)
    made = m.pick(
        lambda: m.op(tfl.ReverseV2Op, y, m.ints([axis])),
        lambda: m.concatenation(m.ops(tfl.SplitOp, m.ints(axis), y, num_splits=1), axis),
        lambda: m.op(tfl.SumOp, m.op(tfl.PackOp, y, x, values_count=2), m.ints([0])),
        lambda: m.op(tfl.GatherOp, y, m.any_indices(dims(x)[axis:][:1], dims(x)[axis]), axis=axis),
        lambda: m.pick(*steps)(m, x),
        lambda: m.pick(*steps, loop, branch, through_variable)(m, y),
    )()
    need(getattr(made, "type", None) == x.type)
    return made


def _turns(m, most=4):
    return m.pick(0, 1, most, most, most, None) or m.pick(0, m.indices((), most + 1))


@step
def loop(m, x):
    """The body may read a tensor that no turn changes."""

    def turn(i, y, fixed):
        y = _same_type(m, y)
        return [m.pick(lambda: y, lambda: m.op(tfl.AddOp, y, _same_type(m, fixed)))(), fixed]

    return counted(m, _turns(m), [x, m.pick(x, m.weights(dims(x), x))], turn)[0]


@step
def scan(m, x):
    """Read a row in each turn and write one, as a recurrent layer does."""
    need(len(dims(x)) > 1 and -1 not in dims(x))
    axis = m.pick(0, 0, m.rng.randrange(len(dims(x))))
    length, row = dims(x)[axis], tfl.with_length(dims(x), axis, 1)
    write, is_backward = m.pick(set_by_slices, set_by_update), m.pick(0, 0, 1)
    rows = m.pick(x, m.real_constant(np.zeros(dims(x)), x))

    def turn(i, rows, last, source):
        at = m.op(tfl.SubOp, m.ints(length - 1), i) if is_backward else i
        taken = m.op(tfl.GatherOp, m.pick(source, source, rows), at, axis=axis)
        last = _same_type(m, m.op(tfl.AddOp, m.reshape(taken, row), last))
        return [write(m, rows, at, last, axis), last, source]

    turns = m.pick(length, length, _turns(m, length))
    return counted(m, turns, [rows, m.weights(row, x), x], turn)[: m.pick(1, 2)][-1]


@step
def growing_loop(m, x):
    need(dims(x) and -1 not in dims(x))
    axis, turns = m.rng.randrange(len(dims(x))), m.pick(0, 1, 3)

    def turn(i, grown, y):
        y = _same_type(m, y)
        return [m.concatenation(m.pick([grown, y], [y, grown]), axis), y]

    grown = counted(m, turns, [x, x], turn, [with_dynamic(x, axis), x.type])[0]
    whole = tfl.with_length(dims(x), axis, dims(x)[axis] * (turns + 1))
    return m.op(tfl.ReshapeOp, grown, m.ints(whole))


@step
def branch(m, x):
    test = m.op(
        tfl.LessOp,
        m.pick(*[lambda: m.input(())] * 4, lambda: m.constant(0.5))(),
        m.constant(m.pick(0.0, 1.0)),
    )
    sides = (m.pick(*[lambda: [_same_type(m, x)]] * 4, lambda: [x]) for _ in range(2))
    return control_flow.branch(m, test, *sides)[0]


@step
def through_variable(m, x):
    need(-1 not in dims(x))
    name = f"{m.pick('a', 'b')} {x.type}"
    handle = m.op(tfl.VarHandleOp, element=ResourceType(), shape=(), shared_name=name)
    reads = []
    for value in (x, _same_type(m, x)):
        m.ops(tfl.AssignVariableOp, handle, value, shapes=[])
        types = [tensor_type(facts(x).element, dims(x))]
        reads += m.insert(tfl.ReadVariableOp.create(operands=[handle], result_types=types))
    return m.op(tfl.SubOp, *reads)


@step
def recurrent_layer(m, x):
    """Each keeps its state in variable tensors."""
    need(is_float(x) and len(dims(x)) in (2, 3) and -1 not in dims(x))
    parts = Parts(m, m.pick(*["float32"] * 3, "int8"), m.rng.getrandbits(16))
    is_sequence, units, depth = len(dims(x)) == 3, m.pick(1, 3, 4), dims(x)[-1]
    options = {"fused_activation_function": m.pick("TANH", "TANH", "RELU")}
    options |= {"time_major": m.pick(False, True)} if is_sequence else {}
    batch = dims(x)[options.get("time_major", False)]
    if m.pick(0, 1):
        kind = tfl.UnidirectionalSequenceLSTMOp if is_sequence else tfl.LSTMOp
        features = m.rng.sample(["cifg", "peephole", "projection", "norm"], m.pick(0, 0, 1, 2))
        given = {"input": x, **parts.lstm(batch, depth, units, features)}
        operands = [given.get(slot.name) or m.none() for slot in kind.declaration.operands]
        shape = (*dims(x)[:-1], units + ("projection" in features))
        return m.op(kind, *operands, shape=shape, cell_clip=m.pick(0.0, 0.5), **options)
    if is_sequence or m.pick(0, 1):
        kind = tfl.UnidirectionalSequenceRNNOp if is_sequence else tfl.RNNOp
        return m.op(kind, x, *parts.rnn(batch, depth, units), **options)
    rank, memory = m.pick(1, 2), m.pick(1, 3)
    weights = parts.weights(units * rank, depth), parts.weights(units * rank, memory)
    state = variable(m, batch, units * rank * memory)
    return m.op(tfl.SVDFOp, x, *weights, parts.vector(units), state, rank=rank, **options)
