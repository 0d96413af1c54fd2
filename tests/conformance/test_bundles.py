"""A language model's bundle from litert-torch, as its makers' library reads the result."""

from pathlib import Path

import litert_lm_builder
import pytest

from xtac import compiler

pytestmark = [pytest.mark.conformance, pytest.mark.slow]

BUNDLE = Path.home() / ".cache/xtac-tools/models/torch/smollm_dyn8.litertlm"


@pytest.mark.skipif(not BUNDLE.exists(), reason="make_torch_models has not made the bundle")
def test_the_result_unpacks_to_a_whole_model_and_the_same_other_files(tmp_path):
    result = tmp_path / "out.litertlm"
    assert compiler.compile(BUNDLE, "litert-gpu", result).verification.status == "same"
    assert compiler.check(result, "litert-gpu").is_whole
    unpacked = []
    for path in BUNDLE, result:
        litert_lm_builder.unpack(str(path), str(folder := tmp_path / path.stem))
        unpacked.append({file.name: file.read_bytes() for file in folder.iterdir()})
    before, after = unpacked
    assert before.keys() == after.keys()
    [changed] = [name for name in before if before[name] != after[name]]
    assert compiler.check(tmp_path / result.stem / changed, "litert-gpu").is_whole
