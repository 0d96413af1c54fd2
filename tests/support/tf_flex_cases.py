"""Convert functions that need Flex ops, and write each model with TensorFlow's results.

Run by TensorFlow's own Python: tf_flex_cases.py FOLDER [NAME...]. A length of None is dynamic.
"""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

R, math, nn, signal = tf.raw_ops, tf.math, tf.nn, tf.signal
RANDOM = np.random.default_rng(0)


def numbers(*shape):
    return RANDOM.uniform(-1, 1, [n or 3 for n in shape]).astype(np.float32)


def each(space, names, *xs, **options):
    return [getattr(space, name)(*xs, **options) for name in names.split()]


def parts(*zs):
    return [part for z in zs for part in (math.real(z), math.imag(z))]


def curves(x):
    wide = "erf erfc asinh atan cosh sinh expm1 softplus tan rint reciprocal is_finite is_nan"
    return [
        *each(math, wide, 4 * x),
        *each(math, "acos asin atanh log1p", x),
        *each(math, "acosh digamma", 3 * x + 4.5),
        *each(nn, "selu softsign", 4 * x),
    ]


def arithmetic(x, y):
    return [
        *each(math, "divide_no_nan multiply_no_nan xdivy xlog1py", x, tf.round(y) / 2 + 1),
        *each(tf, "truncatediv truncatemod", 9 * x, y),
        R.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=0.25),
        R.Bucketize(input=x, boundaries=[-0.5, 0.25]),
        math.cumprod(x, 2, exclusive=True),
        math.reduce_euclidean_norm(x, [1]),
    ]


def movement(x):
    return [
        tf.roll(x, [1, -2], [1, 2]),
        tf.linalg.band_part(x, 1, 0),
        tf.linalg.diag_part(x),
        tf.einsum("bij,bji->bi", x, x),
        x[:, tf.newaxis, ::-1, tf.newaxis, tf.newaxis, 1::2],
    ]


def pools(x):
    return [
        pool(x, size, steps, padding)
        for pool in (nn.max_pool3d, nn.avg_pool3d)
        for size, steps in (([3, 2, 3], [2, 3, 1]), ([2, 1, 1], [1, 1, 2]))
        for padding in ("SAME", "VALID")
    ]


def patches(x):
    return [
        tf.image.extract_patches(x, [1, *size, 1], [1, *steps, 1], [1, *rates, 1], padding)
        for size, steps, rates in (([3, 2], [2, 1], [1, 3]), ([3, 3], [3, 3], [1, 1]))
        for padding in ("SAME", "VALID")
    ]


def complex_numbers(x, y):
    z = tf.complex(x, y)
    w = math.exp(z) - math.conj(z) / (z * z + 3)
    return [*parts(w, tf.transpose(w, [0, 2, 1]) @ z), math.angle(w), tf.abs(w)]


def transforms(x, y):
    z = tf.complex(x, y)
    return [
        *parts(*each(signal, "fft ifft fft2d ifft2d", z), signal.rfft2d(x, [4, 64])),
        *(signal.irfft(z, [n]) for n in (15, 160)),
        signal.irfft2d(z, [4, 12]),
    ]


def transforms_of_volumes(x, y):
    z = tf.complex(x, y)
    return [*parts(*each(signal, "fft3d ifft3d", z), signal.rfft3d(x)), signal.irfft3d(z)]


def masked_audio(x):
    spectrum = signal.stft(x, 256, 64)
    mask = tf.sigmoid(tf.abs(spectrum) - 4)
    return signal.inverse_stft(spectrum * tf.cast(mask, tf.complex64), 256, 64)


def recurrent(x):
    weights = numbers(4, 4)
    steps = tf.transpose(x, [1, 0, 2])
    return tf.scan(lambda h, row: tf.tanh(h @ weights + row), steps, tf.zeros_like(steps[0]))


def appended(x):
    rows = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
    _, _, rows = tf.while_loop(
        lambda i, *_: i < 4,
        lambda i, y, rows: (i + 1, tf.sin(y) + x, rows.write(i, y)),
        (0, x, rows),
    )
    return rows.stack()


def nested(x):
    return tf.map_fn(lambda rows: tf.map_fn(math.erf, rows), x)


CASES = {
    "curves": (curves, (None, 5, 4)),
    "arithmetic": (arithmetic, (None, 5, 4), (None, 5, 4)),
    "movement": (movement, (2, 4, 4)),
    "pools": (pools, (None, 5, 7, 6, 3)),
    "patches": (patches, (None, 7, 8, 2)),
    "complex_numbers": (complex_numbers, (2, 3, 4), (2, 3, 4)),
    "transforms": (transforms, (2, 6, 100), (2, 6, 100)),
    "transforms_of_volumes": (transforms_of_volumes, (2, 3, 4, 5), (2, 3, 4, 5)),
    "masked_audio": (masked_audio, (1, 1024)),
    "recurrent": (recurrent, (2, 5, 4)),
    "recurrent_of_any_batch": (recurrent, (None, 5, 4)),
    "recurrent_of_any_length": (recurrent, (None, None, 4)),
    "appended": (appended, (2, 4)),
    "nested": (nested, (2, 3, 4)),
}


def write_case(stem, function, *shapes):
    def named(*xs):
        return {f"out{i}": y for i, y in enumerate(tf.nest.flatten(function(*xs)))}

    specs = [tf.TensorSpec(shape, name=f"arg{i}") for i, shape in enumerate(shapes)]
    holder = tf.Module()
    concrete = tf.function(named).get_concrete_function(*specs)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], holder)
    converter.target_spec.supported_ops = [
        tf.lite.OpsSet.TFLITE_BUILTINS,
        tf.lite.OpsSet.SELECT_TF_OPS,
    ]
    converter._experimental_lower_tensor_list_ops = False
    converter._experimental_allow_all_select_tf_ops = True
    stem.with_suffix(".tflite").write_bytes(converter.convert())
    inputs = {f"arg{i}": numbers(*shape) for i, shape in enumerate(shapes)}
    np.savez(stem.with_suffix(".npz"), **inputs, **concrete(*map(tf.constant, inputs.values())))


if __name__ == "__main__":
    for name in sys.argv[2:] or CASES:
        write_case(Path(sys.argv[1], name), *CASES[name])
