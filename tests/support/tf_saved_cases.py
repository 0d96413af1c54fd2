"""Save models in each form that TensorFlow has, with what the third call in a row gives.

Run by TensorFlow's own Python: tf_saved_cases.py FOLDER [PATTERN]. NAME.npz belongs to the folder
NAME, or to the GraphDefs NAME.pb and NAME.pbtxt. ops.bin describes TensorFlow's ops.
"""

import re
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.framework import convert_to_constants, op_def_registry

v1 = tf.compat.v1
CASES = {}
SCRATCH = tempfile.TemporaryDirectory()
WORDS = np.array([b"the", b"cat", b"dog", b"", "caf\u00e9".encode(), b"sat"])
TEXTS = np.array([b"The cat, sat  on a mat. ", b"", b" ", b"a", "\u00e9t\u00e9 \t dog,,".encode()])


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


X = numbers(4, 3)


def text_file(name, text):
    path = Path(SCRATCH.name, name)
    path.write_bytes(text.encode())
    return str(path)


def keyed(results):
    return {f"y{i}": y for i, y in enumerate(tf.nest.flatten(results, expand_composites=True))}


def record(stem, inputs, call):
    for _ in range(3):
        results = call()
    arrays = {f"in/x{i}": x for i, x in enumerate(inputs)}
    arrays |= {f"out/{key}": np.asarray(y) for key, y in results.items()}
    np.savez(stem, **{k: x.astype(bytes) if x.dtype == object else x for k, x in arrays.items()})


def kind(array):
    return tf.string if array.dtype.kind == "S" else array.dtype


def module(*inputs, jit=None, **options):
    """Decorate what puts state on a module, and returns the function that uses it."""

    def add(make):
        def save(stem):
            held = tf.Module()
            function = make(held)
            specs = [tf.TensorSpec(x.shape, kind(x), f"x{i}") for i, x in enumerate(inputs)]
            held.call = tf.function(lambda *xs: keyed(function(*xs)), specs, jit_compile=jit)
            options_ = tf.saved_model.SaveOptions(**options)
            tf.saved_model.save(held, str(stem), held.call, options_)
            loaded = tf.saved_model.load(str(stem))
            given = {f"x{i}": tf.constant(x) for i, x in enumerate(inputs)}
            record(stem, inputs, lambda: loaded.signatures["serving_default"](**given))

        CASES[make.__name__] = save

    return add


def session(*inputs, frozen=False, text=False):
    """Decorate what builds a graph of TensorFlow 1, given its placeholders."""

    def add(build):
        def save(stem):
            v1.disable_control_flow_v2()
            with tf.Graph().as_default(), v1.Session() as live:
                xs = [v1.placeholder(kind(x), x.shape, f"x{i}") for i, x in enumerate(inputs)]
                ys = {k: tf.identity(y, k) for k, y in keyed(build(*xs)).items()}
                live.run([v1.global_variables_initializer(), tables := v1.tables_initializer()])
                (freeze if frozen else export)(stem, live, xs, ys, tables)
                record(stem, inputs, lambda: live.run(ys, dict(zip(xs, inputs, strict=True))))
            v1.enable_control_flow_v2()

        def freeze(stem, live, xs, ys, tables):
            names = [*ys, tables.name]
            graph = v1.graph_util.convert_variables_to_constants(live, live.graph_def, names)
            write_graph(stem, graph)

        def export(stem, live, xs, ys, tables):
            builder = v1.saved_model.Builder(str(stem))
            signature = v1.saved_model.predict_signature_def({x.op.name: x for x in xs}, ys)
            builder.add_meta_graph_and_variables(
                live,
                ["serve"],
                {"serving_default": signature},
                v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
                main_op=tables,
                strip_default_attrs=True,
            )
            builder.save(as_text=text)

        CASES[build.__name__] = save

    return add


def write_graph(stem, graph):
    stem.with_suffix(".pb").write_bytes(graph.SerializeToString())
    stem.with_suffix(".pbtxt").write_text(str(graph))


def variable(*shape):
    return v1.Variable(numbers(*shape), use_resource=False)


@module(X)
def variables_of_each_type(m):
    kinds = [np.float16, np.float64, np.int8, np.uint16, np.int64, np.complex64]
    m.all = [
        tf.Variable(abs(9 * numbers(3, i + 1)).astype(k), name="w") for i, k in enumerate(kinds)
    ]
    m.narrow = tf.Variable(tf.cast(X, tf.bfloat16))
    m.truth, m.text, m.empty = tf.Variable([True, False]), tf.Variable(WORDS), tf.Variable(X[:0])
    m.unused = tf.Variable(1.0)
    return lambda x: [
        [w.assign_add(w) for w in m.all],
        tf.cast(m.narrow.assign_add(m.narrow), tf.float32),
        m.truth.assign(~m.truth),
        m.text.assign(m.text + "!"),
        tf.concat([m.empty, x], 0),
    ]


@module(X)
def variable_that_grows(m):
    m.rows = tf.Variable(X[:1], shape=[None, 3])
    return lambda x: m.rows.assign(tf.concat([m.rows, x], 0)) * 2


def _control_flow(m):
    m.count, m.w = tf.Variable(0), tf.Variable(numbers(3, 3))

    def step(x):
        n = m.count.assign_add(1) + 0
        x = tf.cond(n % 2 == 0, lambda: x @ m.w.assign_sub(m.w / 4), lambda: -x)
        x = tf.switch_case(n, [lambda: x, lambda: x + 1, lambda: x * 3, lambda: x @ m.w])
        return tf.while_loop(lambda i, _: i < n, lambda i, y: (i + 1, tf.tanh(y @ m.w)), (0, x))

    return step


@module(X)
def control_flow(m):
    return _control_flow(m)


@module(X, jit=True)
def control_flow_jit(m):
    return _control_flow(m)


@module(X)
def host_around_a_jit_function(m):
    m.w = tf.Variable(numbers(3, 3))
    inner = tf.function(lambda x: x @ m.w.assign_add(m.w), jit_compile=True)
    return lambda x: tf.strings.as_string(tf.argmax(inner(x), 1))


@module(X, experimental_sharding_callback=tf.train.experimental.MaxShardSizePolicy(100))
def shards_and_slices(m):
    m.w, m.b, m.words = tf.Variable(numbers(3, 70)), tf.Variable(numbers(70)), tf.Variable(WORDS)
    return lambda x: [x @ m.w + m.b, m.words + "?"]


@module(X)
def seeded_noise(m):
    m.generator = tf.random.Generator.from_seed(7)
    return lambda x: [x + tf.random.uniform(x.shape, seed=3), m.generator.normal([2])]


@module(WORDS)
def host_tables(m):
    lookup = tf.lookup
    m.fixed = lookup.StaticHashTable(lookup.KeyValueTensorInitializer(WORDS[:2], [0.5, 2]), -1)
    path = text_file("vocabulary.txt", "dog\r\ncaf\u00e9\nthe")
    words = lookup.TextFileInitializer(path, tf.string, -2, tf.int64, -1)
    m.ids = lookup.StaticVocabularyTable(words, 5)
    path = text_file("columns.csv", "7,seven\n1,one\n")
    columns = lookup.TextFileInitializer(path, tf.int64, 0, tf.string, 1, delimiter=",")
    m.names = lookup.StaticHashTable(columns, "?")
    m.note, m.w = tf.saved_model.Asset(text_file("note", "a\nb")), tf.Variable(numbers(8, 3))

    def step(x):
        ids = m.ids[x]
        each = tf.map_fn(lambda word: m.fixed[word], x, fn_output_signature=tf.float32)
        return [each, tf.gather(m.w, ids), m.names[ids], m.ids.size(), tf.io.read_file(m.note)]

    return step


@module(WORDS)
def host_mutable_tables(m):
    table = tf.lookup.experimental.MutableHashTable
    m.counts, m.rows = table(tf.string, tf.int64, 0), table(tf.int64, tf.float32, [1.0, 2.0])
    m.unsaved = table(tf.string, tf.int64, 0, checkpoint=False)
    m.counts.insert(["cat", "eel"], np.int64([10, 20]))

    def step(x):
        for one in (m.counts, m.unsaved):
            one.insert(x, one.lookup(x) + 1)
        m.counts.remove(x[:1])
        ids = m.counts.lookup(x)
        m.rows.insert(ids[:2], m.rows.lookup(ids[:2] - 1) * 3)
        return [ids, m.unsaved.lookup(x), m.rows.lookup(ids), m.counts.size()]

    return step


@module(TEXTS)
def host_tokens(m):
    s, raw = tf.strings, tf.raw_ops
    return lambda x: [
        [raw.StringSplitV2(input=x, sep=at, maxsplit=n) for at in ("", ",") for n in (-1, 0, 1, 2)],
        [
            raw.StringSplit(input=x, delimiter=at, skip_empty=b)
            for at in ("", ", ")
            for b in (True, False)
        ],
        [
            s.ngrams(s.split(x), [1, 3], "_", pad, n, n == 1)
            for pad, n in [(None, None), ("$", None), ("$", 1)]
        ],
        s.ngrams(s.split(x), 4, preserve_short_sequences=True),
        s.unicode_split(x, "UTF-8"),
        s.unicode_decode(s.substr(x, 0, 1), "UTF-8"),
        s.to_hash_bucket_strong(x, 1000003, [5, 2**62]),
    ]


@module(np.array([*TEXTS, "\u00bfQu\u00e9? 12\v\u4e2d\n".encode(), b"baac"]))
def host_patterns(m):
    pairs = [
        ("[^ a-z.?\u00bf]", ""),
        ("[.?\u00bf]", r" \0 "),
        (r"\pP|[[:digit:]]", r"\\"),
        (".", "x"),
    ]
    pairs += [("", "-"), ("a*", "-"), (r"\s$", "!"), (r"(a)|(c)", r"\2\10"), ("(?i)\u00c9", "e")]
    return lambda x: [
        [tf.strings.regex_replace(x, *pair, each) for pair in pairs for each in (True, False)],
        [tf.strings.regex_full_match(x, pattern) for pattern in (r"\pL+.*", ".{11}")],
        tf.strings.format("{} {}", (tf.size(x) + 2**30, tf.size(x) > 0)),
    ]


def keras_export(stem):
    keras.utils.set_random_seed(0)
    x0, x1 = keras.Input([3], name="x0"), keras.Input([], dtype="int32", name="x1")
    hidden = keras.layers.BatchNormalization()(keras.layers.Dense(4)(x0))
    model = keras.Model([x0, x1], {"y0": hidden + keras.layers.Embedding(5, 4)(x1), "y1": hidden})
    inputs = [X, np.int32([0, 4, 2, 2])]
    model.export(str(stem), verbose=False)
    record(stem, inputs, lambda: model(inputs))
    model.save(stem.with_name("model.keras"))
    model.save(stem.with_name("model.h5"))


def frozen_function(stem):
    layer = keras.Sequential([keras.layers.Dense(2000), keras.layers.GRU(3)])
    layer(x := numbers(2, 4, 3))
    traced = tf.function(lambda x0: tf.identity(layer(x0), "y0")).get_concrete_function(
        x0=tf.constant(x)
    )
    write_graph(
        stem, convert_to_constants.convert_variables_to_constants_v2(traced).graph.as_graph_def()
    )
    record(stem, [x], lambda: {"y0": traced(tf.constant(x))})


def as_text(stem):
    CASES["control_flow"](stem)
    binary = stem / "saved_model.pb"
    text = str(saved_model_pb2.SavedModel.FromString(binary.read_bytes()))
    binary.with_suffix(".pbtxt").write_text(text)
    binary.unlink()


CASES |= {case.__name__: case for case in (keras_export, frozen_function, as_text)}


@session(X, text=True)
def references(x):
    count, rows = variable(), variable(5, 3)
    with tf.control_dependencies([v1.assign_add(count, 1.0)]):
        after = count * x
    with tf.control_dependencies([after, v1.scatter_add(rows, [1, 3], x[:2])]):
        return after, rows[0].assign(rows[1] * 2) + 1, v1.is_variable_initialized(count)


@session(X)
def optimizers(x):
    train, losses = v1.train, []
    for optimizer in (
        train.GradientDescentOptimizer(0.1),
        train.MomentumOptimizer(0.1, 0.9),
        train.AdamOptimizer(0.1),
        train.RMSPropOptimizer(0.1, centered=True),
        train.AdagradOptimizer(0.1),
        train.AdadeltaOptimizer(1.0),
        train.FtrlOptimizer(0.1),
    ):
        first, second = variable(3, 5), variable(5, 2)
        loss = tf.reduce_sum(tf.square(tf.tanh(x @ first) @ second))
        with tf.control_dependencies([loss]):
            update = optimizer.minimize(loss, var_list=[first, second])
        with tf.control_dependencies([update]):
            losses += [tf.identity(loss), first + 0]
    return losses


@session(np.int32([0, 9, 4]))
def partitioned(ids):
    partitioner = v1.fixed_size_partitioner(3)
    w = v1.get_variable("w", [10, 3], partitioner=partitioner, use_resource=False)
    b = v1.get_variable("b", [3], partitioner=partitioner, use_resource=True)
    return tf.gather(tf.convert_to_tensor(w), ids) + b


def _switches(x):
    w, flag = variable(3, 3), v1.placeholder_with_default(False, [])
    is_large = tf.reduce_sum(x) > 0

    def inner():
        shared = tf.exp(x) @ w
        return tf.cond(is_large, lambda: shared, lambda: -shared), shared + 1, 1

    first = tf.cond(~is_large, inner, lambda: (x, x * 2, 2))
    second = tf.cond(is_large, inner, lambda: (first[0] + 1, first[1], 3))
    chosen = tf.case([(x[0, 0] > 9, lambda: x), (x[0, 1] < 9, lambda: x * 5)], lambda: -x)
    return first, second, chosen, tf.cond(flag, lambda: x * 0, lambda: second[1] @ w)


def _frames(x):
    w = variable(3, 3)

    def body(i, y, unused):
        y = tf.while_loop(lambda j, _: j < i, lambda j, z: (j + 1, tf.tanh(z @ w)), (0, y))[1]
        return i + 1, tf.cond(i % 2 > 0, lambda: y + x, lambda: y * 2), 5

    def loop():
        return tf.while_loop(lambda i, *_: i < 4, body, (0, x, 0))[1]

    return loop(), tf.cond(x[0, 0] < 9, loop, lambda: x)


def _arrays(x):
    w = variable(3, 3)
    scanned = tf.scan(lambda h, row: tf.tanh(tf.linalg.matvec(w, h) + row), x)
    return scanned, tf.map_fn(lambda row: tf.map_fn(tf.square, row), scanned)


for _build in (_switches, _frames, _arrays):
    _build.__name__ = _build.__name__[1:]
    session(X)(_build)
    _build.__name__ = f"frozen_{_build.__name__}"
    session(X, frozen=True)(_build)


@session(X)
def gradient_of_switches(x):
    w, is_large = variable(3, 3), tf.reduce_sum(x) > 0

    def inner():
        return tf.cond(x[0, 0] > 0, lambda: tf.sin(x @ w), lambda: x * x)

    ys = [tf.cond(test, inner, lambda: x @ w @ w) for test in (is_large, ~is_large)]
    return tf.gradients(ys, [x, w])


@session(X)
def host_guarded_assert(x):
    with tf.control_dependencies([v1.assert_less(x, 9.0), v1.assert_greater(x, -9.0)]):
        return x + variable(3)


@session(X)
def host_array_that_grows(x):
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)
    body = lambda i, a: (i + 1, a.write(i, x[: i + 1]))  # noqa: E731
    array = tf.while_loop(lambda i, _: i < 3, body, (0, array))[1]
    return array.size(), array.concat()


@session(X)
def writes_in_control_flow(x):
    total, flag = variable(), v1.Variable(True, use_resource=False)
    held = v1.Variable(X, use_resource=True)

    def body(i):
        with tf.control_dependencies([v1.assign_add(total, 1.0), held.assign_add(x)]):
            return i + 1

    with tf.control_dependencies(tf.while_loop(lambda i: i < 3, body, [0])):
        y = tf.cond(flag, lambda: v1.assign(total, total * 2) + 0, lambda: total - 1)
    with tf.control_dependencies([y]):
        return y, tf.logical_not(v1.assign(flag, y < 0)), held.read_value()


@session(WORDS)
def host_vocabulary(x):
    words = tf.lookup.TextFileInitializer(
        text_file("v1.txt", "sat\ncat\n"), tf.string, -2, tf.int64, -1
    )
    return tf.gather(variable(3, 2), v1.lookup.StaticHashTable(words, 2).lookup(x))


@session(WORDS, frozen=True)
def host_frozen_table(x):
    entries = tf.lookup.KeyValueTensorInitializer(WORDS[:3], [4, 5, 6])
    return v1.lookup.StaticHashTable(entries, -1).lookup(x) * 2


if __name__ == "__main__":
    folder, pattern = [*sys.argv[1:], ""][:2]
    described = filter(None, map(op_def_registry.get, dir(tf.raw_ops)))
    Path(folder, "ops.bin").write_bytes(op_def_pb2.OpList(op=described).SerializeToString())
    for name, case in CASES.items():
        try:
            if re.search(pattern, name):
                case(Path(folder, name))
        except Exception as error:
            print(f"{name}: {type(error).__name__}: {str(error)[:400]} ... {str(error)[-400:]}")
