"""The xnnpack target against the real delegate, on both sides of every rule."""

import multiprocessing
import os

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from support.graphs import evaluate_module, noise, run, to_tflite
from support.rules import ordinary_inputs
from support.xnnpack_cases import cases
from xtac.compiler.formats.tflite.importer import import_tflite
from xtac.compiler.verification.excerpts import has_numpy_kernel
from xtac.dialects.symbols import main_function
from xtac.targets.partitioning import operators
from xtac.targets.target import Answer
from xtac.targets.xnnpack import TARGET

pytestmark = pytest.mark.conformance
CASES = cases()


def agree(got, wanted):
    """Loosely: the delegate rounds in its own way, and quantizes some inputs on the fly."""
    if got.shape != wanted.shape:
        return False
    finite = np.isfinite(wanted)
    allowed = 0.05 * np.abs(wanted[finite]).max(initial=0) if got.dtype.kind == "f" else 3
    return np.allclose(got[finite].astype(float), wanted[finite], rtol=0, atol=allowed)


def reference(model):
    module = import_tflite(memoryview(model))
    if not any(map(has_numpy_kernel, module.walk())):
        return run(model)
    return evaluate_module(module, *ordinary_inputs(module))


def probe(model, pipe):
    """Send what is known so far at each step, since the next one may abort."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    interpreter = Interpreter(model_content=model, num_threads=1)
    try:
        interpreter.allocate_tensors()
    except RuntimeError as error:
        return pipe.send(Answer.FAILS_LATE if "XNNPack" in str(error) else Answer.REFUSES)
    result = interpreter.get_output_details()[0]["index"]
    nodes = interpreter._get_ops_details()
    if not any(node["op_name"] == "DELEGATE" and result in node["outputs"] for node in nodes):
        return pipe.send(Answer.REFUSES)
    try:
        for seed, detail in enumerate(interpreter.get_input_details()):
            interpreter.set_tensor(detail["index"], noise(detail["shape"], detail["dtype"], seed))
        interpreter.invoke()
    except RuntimeError:
        return pipe.send(Answer.FAILS_LATE)
    pipe.send(Answer.TAKES)
    try:
        wanted = reference(model)
    except RuntimeError:  # LiteRT has no kernel of its own to compare with.
        return None
    got = [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]
    return pipe.send(Answer.TAKES if all(map(agree, got, wanted)) else Answer.MISCOMPUTES)


def real_answer(module):
    reader, writer = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=probe, args=(to_tflite(module), writer)
    )
    child.start()
    child.join()
    answer = Answer.FAILS_LATE
    while reader.poll():
        answer = reader.recv()
    return answer


def subject(module):
    return operators(main_function(module))[-1]


@pytest.mark.parametrize("name", CASES)
def test_answer_is_the_real_one(name):
    module = CASES[name]()
    verdict = TARGET.verdict(subject(module))
    assert verdict.answer == real_answer(module), verdict.reason


def test_every_rule_has_a_case_on_each_side():
    ops = [op for make in CASES.values() for op in operators(main_function(make()))]
    judged = [(op, TARGET.verdict(op)) for op in ops]
    broken = {verdict.rule for _, verdict in judged}
    taken = {type(op) for op, verdict in judged if verdict.answer is Answer.TAKES}
    assert [rule.text for rule in TARGET.rules if rule.text not in broken] == []
    assert [r.text for r in TARGET.rules if not any(issubclass(op, r.ops) for op in taken)] == []
