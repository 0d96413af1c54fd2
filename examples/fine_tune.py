"""Fine-tune the last layer of a small classifier, with only xtac and LiteRT.

    python examples/fine_tune.py OUT.tflite

`xtac grad` makes a model that takes the layer's weights as inputs and gives their gradients.
The loop below is all that a device would need to run.
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from xdsl.dialects.builtin import ModuleOp

from xtac.compiler import grad, save
from xtac.compiler.tracing import Placeholder, Term, apply, constant, trace
from xtac.dialects import tfl
from xtac.dialects.tensors import Array

BATCH, SIDE, FEATURES, CLASSES = 32, 8, 16, 2
STEPS, RATE = 60, 1.0


def classifier(head: list[Array]) -> ModuleOp:
    """A frozen convolution, then a dense layer with these weights. It gives log-probabilities."""
    filters = np.random.default_rng(0).normal(0, 0.5, (FEATURES, 3, 3, 1))

    def network(images: Term) -> Term:
        frozen = constant(filters, name="conv/filter"), constant(np.zeros(FEATURES))
        maps = apply(tfl.Conv2DOp, images, *frozen, fused_activation_function="RELU")
        weights, bias = constant(head[0], name="head/weights"), constant(head[1], name="head/bias")
        logits: Term = apply(tfl.FullyConnectedOp, maps.mean([1, 2]), weights, bias)
        return logits.log_softmax()

    return trace(network, Placeholder((BATCH, SIDE, SIDE, 1)))


def stripes(rng: np.random.Generator) -> tuple[Array, Array]:
    """Return noisy images of horizontal or vertical stripes, and which each is."""
    labels = rng.integers(0, CLASSES, BATCH)
    waves = np.sin(2 * np.arange(SIDE) + rng.uniform(0, 2 * np.pi, (BATCH, 1)))
    images = np.where(labels[:, None, None], waves[:, :, None], waves[:, None, :])
    return (images + rng.normal(0, 0.3, images.shape))[..., None].astype(np.float32), labels


def call(interpreter: Interpreter, *inputs: Array) -> list[Array]:
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def opened(path: Path) -> Interpreter:
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    return interpreter


def main(output: Path) -> None:
    rng = np.random.default_rng(1)
    head: list[Array] = [np.zeros((CLASSES, FEATURES), np.float32), np.zeros(CLASSES, np.float32)]
    with tempfile.TemporaryDirectory() as folder:
        model, training = Path(folder, "model.tflite"), Path(folder, "training.tflite")
        save(classifier(head), model)
        # xtac grad MODEL -o OUT --wrt 'head/*' --weights-as-inputs --keep-outputs
        grad(model, training, wrt=["head/*"], weights_as_inputs=True, keep_outputs=True)
        trainer = opened(training)

    for step in range(STEPS):
        images, labels = stripes(rng)
        # The loss is the mean of -log p(label), so this is its derivative by the model's output.
        cotangent = -np.eye(CLASSES, dtype=np.float32)[labels] / BATCH
        *gradients, log_chances = call(trainer, images, cotangent, *head)
        head = [weights - RATE * g for weights, g in zip(head, gradients, strict=True)]
        if step % 10 == 0:
            print(f"step {step:2}: loss {(cotangent * log_chances).sum():.3f}")

    save(classifier(head), output)
    images, labels = stripes(rng)
    (log_chances,) = call(opened(output), images)
    loss = -log_chances[np.arange(BATCH), labels].mean()
    print(f"{output}: loss {loss:.3f}, accuracy {(log_chances.argmax(1) == labels).mean():.0%}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: fine_tune.py OUT.tflite")
    main(Path(sys.argv[1]))
