"""Small Keras models, each exported and as its own training step, for keras_saving.py."""

import keras
import numpy as np
from keras import layers as L
from keras import optimizers as O
from keras_saving import exported, ints, numbers, step


def trained(make, forms="plain jit"):
    """`make` gives a compiled model, its inputs and its targets."""

    def training():
        model, *xs, y = make()
        model._symbolic_build(data_batch=(xs if xs[1:] else xs[0], y))
        return lambda *batch: model.train_step(
            (list(batch[:-1]) if xs[1:] else batch[0], batch[-1])
        ), [*xs, y]

    def serving():
        model, *xs, _ = make()
        return model, xs

    step(f"{make.__name__}_train", training, forms)
    exported(f"{make.__name__}_export", serving)


def compiled(model, optimizer, loss, *metrics):
    model.compile(optimizer, loss, metrics=metrics or None, jit_compile=False)
    return model


FROM_LOGITS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


@trained
def perceptron():
    layers = [L.GaussianNoise(0.1), L.Dense(16, "relu"), L.Dropout(0.3), L.Dense(3, "softmax")]
    model = compiled(keras.Sequential(layers), "adam", "sparse_categorical_crossentropy", "acc")
    return model, numbers(8, 5), ints(8, high=3)


@trained
def mobile_net():
    image = keras.Input([9, 9, 3])
    x = L.Conv2D(8, 3, 2, "same", use_bias=False)(L.RandomFlip()(L.Rescaling(1 / 255)(image)))
    y = L.BatchNormalization()(L.DepthwiseConv2D(3, padding="same", activation="hard_silu")(x))
    gate = L.Conv2D(8, 1, activation="hard_sigmoid")(L.GlobalAveragePooling2D(keepdims=True)(y))
    y = L.Dense(3)(L.GlobalMaxPooling2D()(x + L.SpatialDropout2D(0.2)(y * gate)))
    model = compiled(keras.Model(image, y), O.RMSprop(momentum=0.9), FROM_LOGITS)
    return model, numbers(4, 9, 9, 3, low=0, high=255), ints(4, high=3)


@trained
def conv_next():
    """Keras gives a grouped convolution, and nothing else here, to `jit_compile`."""
    image = keras.Input([8, 8, 3])
    x = L.LayerNormalization()(L.Conv2D(4, 2, 2)(image))
    y = L.Dense(4)(L.Dense(8, "gelu")(L.Conv2D(4, 3, padding="same", groups=4)(x)))
    y = L.Dense(3)(L.GlobalAveragePooling2D()(x + y))
    model = compiled(keras.Model(image, y), O.Lion(0.01), FROM_LOGITS)
    return model, numbers(2, 8, 8, 3), ints(2, high=3)


@trained
def u_net():
    image = keras.Input([8, 8, 1])
    a = L.Conv2D(4, 3, padding="same", activation="relu")(image)
    b = L.GroupNormalization(2)(L.SeparableConv2D(4, 3, padding="same")(L.MaxPooling2D()(a)))
    ups = [L.Conv2DTranspose(2, 2, 2)(b), L.UpSampling2D()(b)]
    y = L.Conv2D(1, 1, activation="sigmoid")(L.Concatenate()([a, *ups]))
    model = compiled(keras.Model(image, y), O.SGD(0.1, 0.9), "dice", keras.metrics.BinaryIoU())
    return model, numbers(2, 8, 8, 1), ints(2, 8, 8, 1, high=2).astype(np.float32)


@trained
def language_model():
    ids = keras.Input([6], dtype="int32")
    x = L.Embedding(11, 8, mask_zero=True)(ids)
    h = L.RMSNormalization()(x)
    x = x + L.GroupQueryAttention(4, 2, 1, dropout=0.1)(h, h, use_causal_mask=True)
    y = L.Dense(11)(x + L.Dense(8)(L.Dense(16, "gelu")(L.LayerNormalization()(x))))
    optimizer = O.AdamW(O.schedules.CosineDecay(0.01, 9), global_clipnorm=1.0, epsilon=1e-4)
    model = compiled(
        keras.Model(ids, y), optimizer, FROM_LOGITS, "sparse_top_k_categorical_accuracy"
    )
    return model, ints(3, 6, high=11), ints(3, 6, high=11)


@trained
def vision_transformer():
    image = keras.Input([8, 8, 3])
    x = L.Reshape([4, 12])(keras.ops.image.extract_patches(L.Resizing(4, 4)(image), 2))
    x = L.LayerNormalization()(x + L.MultiHeadAttention(2, 4, dropout=0.1)(x, x))
    y = L.Dense(3)(L.GlobalAveragePooling1D()(x))
    loss = keras.losses.CategoricalCrossentropy(True, 0.1)
    model = compiled(keras.Model(image, y), O.Lamb(0.01, epsilon=1e-4), loss, "f1_score")
    return model, numbers(3, 8, 8, 3), np.eye(3, dtype=np.float32)


@trained
def recommender():
    user, item = keras.Input([], dtype="int32"), keras.Input([], dtype="int64")
    tables = (L.Embedding(5, 4, embeddings_regularizer="l2"), L.Embedding(7, 4))
    y = L.Activation("sigmoid")(L.Dot(1)([tables[0](user), tables[1](item)]))
    model = keras.Model([user, item], y)
    model = compiled(model, O.Adagrad(0.1), "binary_crossentropy", "auc", "precision")
    return model, ints(9, high=5), ints(9, high=7).astype(np.int64), ints(9, 1, high=2)


class Sampling(L.Layer):
    def __init__(self):
        super().__init__()
        self.seeds = keras.random.SeedGenerator(3)

    def call(self, mean, log_variance):
        variance = keras.ops.exp(log_variance)
        self.add_loss(keras.ops.mean(variance + mean**2 - log_variance - 1) / 2)
        return mean + variance**0.5 * keras.random.normal(keras.ops.shape(mean), seed=self.seeds)


@trained
def autoencoder():
    x = keras.Input([6])
    h = L.PReLU()(L.Dense(8)(x))
    model = keras.Model(x, L.Dense(6)(Sampling()(L.Dense(2)(h), L.Dense(2)(h))))
    return compiled(model, O.Nadam(0.01, use_ema=True), "mse", "r2_score"), *[numbers(5, 6)] * 2


@trained
def forecaster():
    layers = [
        keras.Input([12, 2]),
        L.Normalization(mean=1, variance=2),
        *(L.Conv1D(4, 2, padding="causal", dilation_rate=n, activation="mish") for n in (1, 2, 4)),
        L.AveragePooling1D(2),
        L.TimeDistributed(L.Dense(1)),
    ]
    model = compiled(keras.Sequential(layers), O.Adamax(0.01, clipvalue=0.1), "huber", "mae")
    return model, numbers(3, 12, 2), numbers(3, 6, 1)


@trained
def critic():
    layers = [
        L.SpectralNormalization(L.Conv3D(3, 2)),
        L.LeakyReLU(),
        L.MaxPooling3D(),
        L.Flatten(),
        L.AlphaDropout(0.2),
        L.Dense(1, kernel_constraint="unit_norm"),
    ]
    model = compiled(keras.Sequential(layers), O.Adadelta(1.0), "hinge")
    return model, numbers(2, 5, 5, 3, 1), np.float32([[1], [-1]])


@trained
def mixed_precision():
    half = {"dtype": "mixed_float16"}
    layers = [
        keras.Input([5]),
        L.Dense(8, "relu", **half),
        L.BatchNormalization(**half),
        L.Dense(3),
    ]
    optimizer = O.LossScaleOptimizer(O.SGD(0.01), 2.0**17)
    return (
        compiled(keras.Sequential(layers), optimizer, FROM_LOGITS),
        numbers(8, 5),
        ints(8, high=3),
    )


def augmented():
    layers = [L.RandomRotation(0.1), L.RandomZoom(0.2), L.RandomContrast(0.2), L.Conv2D(2, 3)]
    layers += [L.UpSampling2D(interpolation="bicubic"), L.Flatten(), L.Dense(3)]
    model = compiled(keras.Sequential(layers), O.Adafactor(0.01), FROM_LOGITS)
    return model, numbers(2, 6, 6, 3, low=0, high=1), ints(2, high=3)


trained(augmented, "plain")  # TensorFlow's XLA has no warp.


@trained
def text_classifier():
    layers = [keras.Input([7], dtype="int32"), L.Embedding(11, 4)]
    layers += [L.SpatialDropout1D(0.2), L.Conv1D(4, 3, activation="relu")]
    layers += [L.GlobalMaxPooling1D(), L.Dense(1, "sigmoid")]
    model = compiled(keras.Sequential(layers), "adam", "binary_focal_crossentropy", "recall")
    return model, ints(4, 7, high=11), ints(4, 1, high=2)


TEXTS = np.array([b"The cat sat, on the mat!", b"", "Größe  zählt\tnot the cat".encode()])


def texts():
    text = keras.Input([], dtype="string")
    layers = [
        L.TextVectorization(output_sequence_length=5),
        L.TextVectorization(9, ngrams=2, output_mode="tf_idf"),
        L.TextVectorization(split="character", output_mode="count"),
        L.TextVectorization(output_mode="multi_hot"),
    ]
    for layer in layers:
        layer.adapt(["the cat sat on the dog", "größe is not the mat"])
    ys = [layer(text) for layer in layers]
    return keras.Model(text, [*ys, L.Embedding(12, 3)(ys[0])]), [TEXTS]


def categories():
    word, number = keras.Input([1], dtype="string"), keras.Input([1], dtype="int64")
    ys = [
        L.StringLookup(vocabulary=["a", "bc"], num_oov_indices=2)(word),
        L.StringLookup(vocabulary=["a", "bc"], output_mode="one_hot")(word),
        L.StringLookup(vocabulary=["a", "bc"], invert=True)(number),
        L.IntegerLookup(vocabulary=[7, 1], output_mode="count")(number),
        *(L.Hashing(97, salt=salt)(x) for salt in (None, 5) for x in (word, number)),
        *(L.HashedCrossing(7, mode)((word, number)) for mode in ("int", "one_hot")),
    ]
    inputs = [np.array([[b"bc"], [b"other"], [b""]]), np.int64([[1], [-4], [7]])]
    return keras.Model([word, number], ys), inputs


def application(kind, size):
    def make():
        model = kind(input_shape=(size, size, 3), weights=None, include_top=False)
        for layer in model.layers:  # Or else the signal would fade away.
            if isinstance(layer, L.BatchNormalization):
                layer.momentum = 0.0
        images = numbers(4, size, size, 3, low=0, high=255)
        model(images, training=True)
        return model, [images]

    return make


exported("texts", texts)
exported("categories", categories)
exported("MobileNetV3", application(keras.applications.MobileNetV3Small, 64))
