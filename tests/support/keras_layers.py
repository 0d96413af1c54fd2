"""Keras's layers but the recurrent ones, forward and backward, for keras_saving.py."""

import keras
import numpy as np
from keras import layers as L
from keras_saving import ints, numbers, step, with_gradients

LINE, IMAGE, VOLUME = (2, 7, 4), (2, 7, 6, 4), (2, 4, 5, 4, 2)
RANKS = {"1D": LINE, "2D": IMAGE, "3D": VOLUME}
FIRST = {"data_format": "channels_first"}


def layers(name, make, *inputs, call=None, derive=True, **options):
    """Each of the layers reads the inputs: shapes of normal numbers, or what makes an array."""
    call = call or (lambda layer, *xs: layer(*xs, training=True))

    def made():
        group, xs = make(), [x() if callable(x) else numbers(*x) for x in inputs]
        for layer in group:
            call(layer, *map(keras.KerasTensor, [x.shape for x in xs], [x.dtype for x in xs]))
        weights = [w.value for layer in group for w in layer.trainable_variables]

        def forward(*xs):
            return [[call(layer, *xs), layer.losses] for layer in group]

        return (lambda *xs: with_gradients(forward, xs, weights)) if derive else forward, xs

    step(name, made, **options)


def each(names, *arguments, **options):
    return [getattr(L, name)(*arguments, **options) for name in names.split()]


for rank, shape in RANKS.items():
    layers(
        f"convolutions_{rank}",
        lambda r=rank: [
            *each(f"Conv{r} Conv{r}Transpose", 3, 3, 2, "same"),
            *each(f"Conv{r} Conv{r}Transpose", 2, 2, use_bias=False),
        ],
        shape,
    )
    layers(
        f"rare_convolutions_{rank}",
        lambda r=rank: [
            *each(f"Conv{r}", 4, 2, groups=2),
            *each(f"Conv{r} Conv{r}Transpose", 2, 2, dilation_rate=2, padding="same"),
            *each(f"Conv{r} Conv{r}Transpose", 2, 2, 2, **FIRST),
            *each(f"Conv{r}Transpose", 2, 3, 2, output_padding=1),
        ],
        shape,
        forms="jit",
    )
    layers(
        f"pools_{rank}",
        lambda r=rank: [
            *each(f"MaxPooling{r} AveragePooling{r}", 3, 2, "same"),
            *each(f"MaxPooling{r} AveragePooling{r}", 2, **FIRST),
            *each(f"GlobalMaxPooling{r} GlobalAveragePooling{r}"),
        ],
        shape,
    )
    layers(
        f"adaptive_pools_{rank}",
        lambda r=rank: each(f"AdaptiveMaxPooling{r} AdaptiveAveragePooling{r}", 3),
        shape,
    )
    layers(
        f"edges_{rank}",
        lambda r=rank: [
            *each(f"Cropping{r} ZeroPadding{r}", 1),
            *each(f"UpSampling{r}", 2),
            *each(f"SpatialDropout{r}", 0.4, seed=1),
        ],
        shape,
    )
for rank in ("1D", "2D"):
    layers(
        f"depthwise_{rank}",
        lambda r=rank: [
            *each(f"DepthwiseConv{r}", 3, 2, "same", 2),
            *each(f"DepthwiseConv{r}", 2, dilation_rate=2),
            *each(f"SeparableConv{r}", 3, 2, depth_multiplier=2),
            *each(f"SeparableConv{r}", 3, 3, padding="same", dilation_rate=2),
        ],
        RANKS[rank],
    )
layers("causal", lambda: [L.Conv1D(3, 2, padding="causal", dilation_rate=2)], LINE)
layers("dilated", lambda: [L.Conv2D(3, 3, padding="same", dilation_rate=2)], IMAGE)
layers(
    "grouped",
    lambda: [L.Conv2D(4, 2, groups=2), L.Conv2D(2, 2, **FIRST), L.DepthwiseConv2D(2, **FIRST)],
    IMAGE,
    derive=False,
)
layers(
    "dense",
    lambda: [
        L.Dense(3, kernel_regularizer="L1L2", activity_regularizer="l2"),
        L.Dense(3, lora_rank=2),
        L.EinsumDense("abc,cde->abde", (7, 2, 3), bias_axes="de"),
        L.TernaryDense(3),
        L.TimeDistributed(L.Dense(2)),
        L.Masking(),
        L.ActivityRegularization(0.1, 0.2),
    ],
    LINE,
)
layers(
    "shapes",
    lambda: [
        L.Flatten(),
        L.Flatten(**FIRST),
        L.Permute([2, 1]),
        L.Reshape([-1, 2]),
        keras.Sequential([L.Flatten(), L.RepeatVector(3)]),
    ],
    LINE,
)
layers(
    "normalizations",
    lambda: [
        L.BatchNormalization(),
        L.BatchNormalization(1, synchronized=True),
        L.BatchNormalization(renorm=True),
        L.GroupNormalization(2),
        L.LayerNormalization([1, 2]),
        *each("LayerNormalization RMSNormalization UnitNormalization"),
        L.SpectralNormalization(L.Dense(3)),
    ],
    IMAGE,
)
layers(
    "embeddings",
    lambda: [
        L.Embedding(4, 3),
        L.Embedding(4, 3, lora_rank=2),
        L.ReversibleEmbedding(4, 3),
        keras.Sequential([L.Embedding(4, 3, mask_zero=True), L.GlobalAveragePooling1D()]),
        keras.Sequential([L.Embedding(4, 3, mask_zero=True), L.BatchNormalization()]),
    ],
    lambda: ints(3, 6),
)
layers(
    "attention",
    lambda: [
        L.MultiHeadAttention(2, 3),
        L.MultiHeadAttention(2, 3, 2, dropout=0.2, seed=1),
        L.GroupQueryAttention(3, 4, 2),
    ],
    LINE,
    lambda: numbers(2, 7, 7) > -0.5,
    call=lambda layer, x, mask: [
        layer(x, x, attention_mask=mask, training=True),
        layer(x, x, use_causal_mask=True, return_attention_scores=True),
    ],
)
layers(
    "older_attention",
    lambda: [L.Attention(True, dropout=0.2), L.Attention(False, "concat"), L.AdditiveAttention()],
    LINE,
    lambda: numbers(2, 7) > -0.5,
    call=lambda layer, x, mask: layer([x, x], [mask, mask], training=True, use_causal_mask=True),
)
layers(
    "merging",
    lambda: [
        *each("Add Average Concatenate Maximum Minimum Multiply Subtract"),
        L.Dot(2),
        L.Dot(1, normalize=True),
    ],
    LINE,
    LINE,
    call=lambda layer, *xs: layer(list(xs)),
)
ACTIVATIONS = """celu elu gelu glu hard_shrink hard_sigmoid hard_silu hard_tanh leaky_relu
    log_sigmoid log_softmax mish relu relu6 selu sigmoid silu soft_shrink softmax softplus softsign
    sparse_plus sparse_sigmoid sparsemax squareplus tanh tanh_shrink"""
KINKS = np.float32([0, -0.0, 0.5, -0.5, 1, -1, 3, -3, 6, 1e-6, -1e-6, 20, -20, 60, -60, 0.3])
layers(
    "activations",
    lambda: [
        *map(L.Activation, ACTIVATIONS.split()),
        L.Activation(lambda x: keras.activations.gelu(x, approximate=True)),
        L.ReLU(3, 0.1, 0.5),
        L.PReLU("ones"),
        L.ELU(0.5),
        L.Softmax([0, 1]),
    ],
    lambda: KINKS.reshape(4, 4),
)
layers(
    "noise",
    lambda: [
        *each("Dropout AlphaDropout GaussianDropout GaussianNoise", 0.3, seed=5),
        L.Dropout(0.5, [None, 1, 4]),
    ],
    LINE,
)
for policy in ("mixed_float16", "mixed_bfloat16", "float64"):
    layers(
        policy,
        lambda p=policy: [
            *each("Dropout GaussianNoise", 0.5, seed=5, dtype=p),
            *each("MaxPooling2D AveragePooling2D UpSampling2D", 2, dtype=p),
            *each("LayerNormalization BatchNormalization Softmax", dtype=p),
            L.Conv2D(2, 2, activation="gelu", dtype=p),
            L.Dense(2, "relu", dtype=p),
        ],
        IMAGE,
    )

for way in ("bilinear", "nearest", "bicubic", "lanczos3", "lanczos5"):
    layers(
        f"resizing_{way}",
        lambda w=way: [
            L.UpSampling2D((2, 3), interpolation=w),
            L.Resizing(4, 9, w),
            L.Resizing(3, 4, w, pad_to_aspect_ratio=True),
        ],
        IMAGE,
        forms="plain",
    )
    layers(
        f"antialiased_{way}",
        lambda w=way: [L.Resizing(3, 8, w, crop_to_aspect_ratio=True, antialias=True)],
        IMAGE,
        forms="plain",
    )
layers(
    "resizing",
    lambda: [L.Resizing(4, 9, way) for way in ("bilinear", "nearest")],
    IMAGE,
    derive=False,
    forms="jit",
)
layers(
    "scaling",
    lambda: [L.Rescaling(0.5, -1), L.Normalization(mean=1, variance=3), L.CenterCrop(4, 3)],
    IMAGE,
)
layers(
    "encodings",
    lambda: [L.CategoryEncoding(4, mode) for mode in ("one_hot", "multi_hot", "count")],
    lambda: ints(3, 6),
    derive=False,
)
layers(
    "bins",
    lambda: [L.Discretization([-1, 0, 0.5], output_mode=mode) for mode in ("int", "multi_hot")],
    lambda: KINKS.reshape(4, 4),
    derive=False,
)
layers(
    "spectrograms",
    lambda: [L.STFTSpectrogram(mode, 16, 8, 16, np.hanning(16)) for mode in ("log", "angle")],
    (2, 50, 1),
)
layers("mel", lambda: [L.MelSpectrogram(32, 8, num_mel_bins=5)], (2, 70))


def picture():
    return numbers(2, 8, 8, 3, low=0, high=255)


AUGMENTATIONS = {
    "AugMix": {"num_chains": 1, "chain_depth": 1},
    "AutoContrast": {},
    "ContrastLimitedAdaptiveHistogramEqualization": {"tile_grid_size": (2, 2)},
    "CutMix": {},
    "Equalization": {"bins": 8},
    "MixUp": {},
    "RandAugment": {"num_ops": 1},
    "RandomBrightness": {"factor": 0.3},
    "RandomColorDegeneration": {"factor": 0.5},
    "RandomContrast": {"factor": 0.3},
    "RandomCrop": {"height": 5, "width": 4},
    "RandomElasticTransform": {},
    "RandomErasing": {},
    "RandomFlip": {},
    "RandomGaussianBlur": {},
    "RandomGrayscale": {},
    "RandomHue": {"factor": 0.3},
    "RandomInvert": {},
    "RandomPerspective": {},
    "RandomPosterization": {"factor": (3, 6)},
    "RandomRotation": {"factor": 0.3},
    "RandomSaturation": {"factor": 0.3},
    "RandomSharpness": {"factor": 0.3},
    "RandomShear": {"x_factor": 0.3, "fill_mode": "wrap"},
    "RandomTranslation": {"height_factor": 0.3, "width_factor": 0.3, "fill_mode": "constant"},
    "RandomZoom": {"height_factor": 0.4, "fill_mode": "nearest", "interpolation": "nearest"},
    "Solarization": {"addition_factor": 0.2, "threshold_factor": 0.5},
}
# TensorFlow's XLA refuses these, but for RandomCrop, whose result is then no part of the image.
NOT_IN_TENSORFLOWS_XLA = """AugMix CutMix MixUp RandAugment RandomCrop RandomElasticTransform
    RandomPerspective RandomRotation RandomShear RandomTranslation RandomZoom"""
for kind, options in AUGMENTATIONS.items():
    forms = "plain" if kind in NOT_IN_TENSORFLOWS_XLA.split() else "plain jit"
    layers(kind, lambda k=kind, o=options: each(k, **o), picture, derive=False, forms=forms)


def quantized(mode):
    model = keras.Sequential([keras.Input([6]), L.Embedding(4, 4), L.Dense(4)])
    model.quantize(mode, verbose=False)
    return [model]


for mode in ("int8", "int4"):
    layers(
        mode, lambda m=mode: quantized(m), lambda: ints(3, 6), call=lambda f, x: f(x), derive=False
    )
