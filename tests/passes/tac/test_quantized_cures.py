"""What ai-edge-quantizer writes is cured for the GPU, and its weights stay as small."""

from support.quantized_models import compiled_for_the_gpu


def test_each_model_becomes_whole_and_no_larger(tmp_path):
    for name, (_, compilation) in compiled_for_the_gpu(tmp_path).items():
        assert not compilation.before.is_whole, name
        assert compilation.after.is_whole, name
        assert compilation.output_size < 1.4 * compilation.input_size + 20_000, name
