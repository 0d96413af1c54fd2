"""The body of a StableHLO reduction stays the one op that LiteRT's kernel looks for."""

import numpy as np
from xdsl.ir import Block, Region

from support.graphs import build, run, tensor, to_tflite
from xtac.compiler import compile
from xtac.dialects.stablehlo import ops as stablehlo
from xtac.dialects.tfl.builder import Builder


def scattered(b, x, rows):
    axes = {"update_window_dims": (1,), "inserted_window_dims": (0,), "index_vector_dim": 1}
    operands = x, b.ints([[1], [1]]), rows
    y = b.op(
        stablehlo.ScatterOp, *operands, scatter_dims_to_operand_dims=(0,), shape=(4, 4), **axes
    )
    block = Block(arg_types=[tensor(1)] * 2)
    total = Builder(block.add_op).op(stablehlo.AddOp, *block.args, shape=(1,))
    block.add_op(stablehlo.ReturnOp.create(operands=[total]))
    y.owner.add_region(Region(block))
    return y


def test_fitting_leaves_it_alone(tmp_path):
    source, result = tmp_path / "in.tflite", tmp_path / "out.tflite"
    source.write_bytes(to_tflite(build(scattered, tensor(4, 4), tensor(2, 4))))
    assert not compile(source, "gpu", result, verify=False).rewrites
    np.testing.assert_array_equal(run(result.read_bytes()), run(source.read_bytes()))
