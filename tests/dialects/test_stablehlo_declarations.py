"""Our declarations of StableHLO's ops, against those of jaxlib."""

import inspect

from xtac.dialects.stablehlo import StableHLO
from xtac.dialects.tfl.options import Presence


def test_no_op_asks_for_more_than_stablehlo_does():
    from jaxlib.mlir.dialects import stablehlo

    real = {
        kind.OPERATION_NAME: inspect.signature(kind).parameters.values()
        for name, kind in vars(stablehlo).items()
        if name.endswith("Op")
    }
    for op in StableHLO.operations:
        declared = op.declaration
        required = {x.name for x in declared.options.values() if x.presence is Presence.REQUIRED}
        assert not required & {x.name for x in real[op.name] if x.default is None}, op.name
        is_variadic = any(
            "Sequence[" in (t := str(x.annotation)) and ".Value" in t for x in real[op.name]
        )
        assert declared.more_operands or not is_variadic, op.name
