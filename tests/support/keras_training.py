"""Keras's losses, metrics and optimizers, for keras_saving.py."""

import keras
import numpy as np
import tensorflow as tf
from keras import metrics as M
from keras import optimizers as O
from keras_saving import ints, numbers, step, with_gradients


def chances():
    """With a certainty, an impossibility and a tie."""
    rows = np.float32([[1, 0, 0, 0], [0.25] * 4, *np.random.dirichlet([1] * 4, 4)])
    return rows.astype(np.float32)


def hot():
    return np.eye(4, dtype=np.float32)[ints(6)]


def logits():
    return numbers(6, 4) * np.float32([[1], [1], [0], [5], [30], [200]])


def labels():
    return ints(6)


def losses(name, names, truth, prediction, forms="plain jit", **options):
    def make():
        group = [getattr(keras.losses, kind)(**options) for kind in names.split()]

        def run(y, p, weights):
            return [with_gradients(lambda p, f=f: f(y, p, weights), [p]) for f in group]

        y = truth()
        return run, [y, prediction(), numbers(len(y), low=0, high=2)]

    step(name, make, forms)


ENTROPIES = "BinaryCrossentropy BinaryFocalCrossentropy CategoricalCrossentropy"
ENTROPIES += " CategoricalFocalCrossentropy"
SPARSE = "SparseCategoricalCrossentropy SparseCategoricalFocalCrossentropy"
REGRESSIONS = """CategoricalHinge CosineSimilarity Hinge Huber LogCosh MeanAbsoluteError
    MeanAbsolutePercentageError MeanSquaredError MeanSquaredLogarithmicError SquaredHinge"""
losses("entropies", f"{ENTROPIES} Dice KLDivergence Poisson Tversky", hot, chances)
losses("entropies_of_logits", ENTROPIES, hot, logits, from_logits=True, label_smoothing=0.1)
losses("sparse_entropies", f"{SPARSE} CategoricalGeneralizedCrossEntropy", labels, chances)
losses(
    "ignoring", "SparseCategoricalCrossentropy", labels, logits, from_logits=True, ignore_class=1
)
losses("regressions", REGRESSIONS, hot, logits, reduction="mean_with_sample_weight")
losses("circle", "Circle", labels, chances)
losses("ctc", "CTC", lambda: ints(2, 3, low=1), lambda: numbers(2, 8, 5))


def metrics(name, make, truth, prediction):
    def made():
        group = make()

        def run(y, p, weights):
            for metric in group:
                metric.update_state(y, p, weights)
            return [metric.result() for metric in group]

        return run, [truth(), prediction(), numbers(6, low=0, high=2)]

    step(name, made)


def each(names, *arguments, **options):
    return [getattr(M, name)(*arguments, **options) for name in names.split()]


metrics(
    "accuracies",
    lambda: [*each("Accuracy BinaryAccuracy CategoricalAccuracy"), M.TopKCategoricalAccuracy(2)],
    hot,
    chances,
)
metrics(
    "sparse_accuracies",
    lambda: [M.SparseCategoricalAccuracy(), M.SparseTopKCategoricalAccuracy(2)],
    labels,
    chances,
)
metrics(
    "confusions",
    lambda: [
        *each("Precision Recall FalseNegatives TruePositives"),
        M.Precision([0.2, 0.6], class_id=1),
        M.Recall(top_k=2),
    ],
    hot,
    chances,
)
metrics(
    "curves",
    lambda: [
        M.AUC(),
        M.AUC(20, "PR"),
        M.AUC(thresholds=[0.2, 0.3]),
    ],
    hot,
    chances,
)
metrics(
    "operating_points",
    lambda: each("PrecisionAtRecall RecallAtPrecision SensitivityAtSpecificity", 0.3, 20),
    hot,
    chances,
)
metrics(
    "scores",
    lambda: [
        M.F1Score("macro"),
        M.FBetaScore("weighted", 2.0, 0.3),
        *each("R2Score RootMeanSquaredError CosineSimilarity LogCoshError"),
        *each("PearsonCorrelation ConcordanceCorrelation"),
    ],
    hot,
    chances,
)
metrics("overlaps", lambda: [M.OneHotMeanIoU(4), M.OneHotIoU(4, [0, 2])], hot, chances)


def optimizers(name, make, sparse=False):
    """A sparse gradient names one row twice."""

    def made():
        group = make()
        weights = [[keras.Variable(numbers(*s)) for s in ((5, 4), (4, 3), (3,))] for _ in group]
        weights[0][1].constraint = keras.constraints.MaxNorm(1)
        for optimizer, own in zip(group, weights, strict=True):
            optimizer.build(own)

        def run(ids):
            for optimizer, (table, w, b) in zip(group, weights, strict=True):
                with tf.GradientTape() as tape:
                    rows = (
                        tf.gather(table.value, ids) if sparse else tf.one_hot(ids, 5) @ table.value
                    )
                    loss = optimizer.scale_loss(tf.reduce_sum(tf.sin(rows @ w.value + b.value)))
                optimizer.apply(tape.gradient(loss, [table, w, b]), [table, w, b])
            return [[w.value for w in own] for own in weights]

        return run, [np.int32([3, 0, 3, 1])]

    step(name, made)


def standard(names):
    return lambda: [getattr(O, name)(0.05) for name in names.split()]


def zero_divisors():
    """Keras adds the rows with such a divisor to those of the gradient, and they become NaN."""
    group = [O.Adagrad(0.1, 0), O.RMSprop(0.1, momentum=0.5), O.Adadelta()]
    tables = [keras.Variable(numbers(7, 2)) for _ in group]
    for optimizer, table in zip(group, tables, strict=True):
        optimizer.epsilon = 0.0
        optimizer.build([table])

    def run(ids):
        for optimizer, table in zip(group, tables, strict=True):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.sin(tf.gather(table.value, ids)))
            optimizer.apply([tape.gradient(loss, table)], [table])
        return [table.value for table in tables]

    return run, [np.int32([5, 0, 3])]


step("zero_divisors", zero_divisors)

S = O.schedules
GROUPS = {
    "adams": standard("Adam AdamW Adamax Nadam"),
    "adaptive": standard("Adadelta Adafactor Adagrad Ftrl RMSprop"),
    "newer": standard("Lamb Lion Muon ScheduleFreeAdamW"),
    "variants": lambda: [
        O.SGD(0.1),
        O.SGD(0.1, 0.9, True),
        O.Adam(0.05, amsgrad=True),
        O.RMSprop(0.05, momentum=0.5, centered=True),
    ],
    "clipping": lambda: [
        O.SGD(0.1, **{option: 0.5})
        for option in ("clipnorm", "clipvalue", "global_clipnorm", "weight_decay")
    ],
    "averaging": lambda: [
        O.Adam(0.05, use_ema=True, ema_overwrite_frequency=2),
        O.SGD(0.1, 0.5, gradient_accumulation_steps=2),
    ],
    "loss_scaling": lambda: [
        O.LossScaleOptimizer(O.Adam(0.05), dynamic_growth_steps=2),
        O.LossScaleOptimizer(O.SGD(0.1), initial_scale=3e38),
    ],
}
for name, make in GROUPS.items():
    optimizers(name, make)
    optimizers(f"sparse_{name}", make, sparse=True)
optimizers(
    "schedules",
    lambda: [
        O.SGD(schedule)
        for schedule in (
            S.CosineDecay(0.0, 4, warmup_target=0.1, warmup_steps=1),
            S.CosineDecayRestarts(0.1, 1),
            S.ExponentialDecay(0.1, 2, 0.5, True),
            S.InverseTimeDecay(0.1, 2, 0.5),
            S.PiecewiseConstantDecay([0, 1], [0.1, 0.2, 0.05]),
            S.PolynomialDecay(0.1, 2, power=0.5, cycle=True),
        )
    ],
)
