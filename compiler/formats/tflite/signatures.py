"""Writing a file's signatures onto its module, in LiteRT's attributes where those can hold them."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp

from xtac.compiler.formats.tflite import keys
from xtac.compiler.formats.tflite.plain import to_attribute
from xtac.dialects.notes import EXPORTED_NAMES, INDEX_PATH
from xtac.dialects.signatures import Signature as Signature
from xtac.dialects.signatures import require_signatures
from xtac.dialects.signatures import signatures_of as signatures_of


def set_signatures(module: ModuleOp, signatures: Sequence[Signature]) -> None:
    public = {
        op.sym_name.data: op
        for op in module.ops
        if isinstance(op, FuncOp) and not op.sym_visibility
    }
    if _fit_saved_model(signatures, public):
        module.attributes[keys.SAVED_MODEL] = UnitAttr()
        for signature in signatures:
            function = public[signature.function]
            function.attributes[EXPORTED_NAMES] = to_attribute([signature.key])
            _set_paths(function, "arg_attrs", signature.inputs)
            _set_paths(function, "res_attrs", signature.outputs)
    require_signatures(module, signatures)


def _fit_saved_model(signatures: Sequence[Signature], public: dict[str, FuncOp]) -> bool:
    """A saved model exports each public function once, with a name for all that it passes."""

    def names_all(entries: tuple[tuple[str | None, int], ...], count: int) -> bool:
        return sorted(position for name, position in entries if name is not None) == [*range(count)]

    return (
        sorted(signature.function for signature in signatures) == sorted(public)
        and len({signature.key for signature in signatures} - {None}) == len(signatures)
        and all(
            names_all(s.inputs, len(public[s.function].function_type.inputs))
            and names_all(s.outputs, len(public[s.function].function_type.outputs))
            for s in signatures
        )
    )


def _set_paths(function: FuncOp, holder: str, entries: Sequence[tuple[str | None, int]]) -> None:
    named = {position: name for name, position in entries if name is not None}
    held = function.properties.get(holder)
    old = held.data if isinstance(held, ArrayAttr) else [DictionaryAttr({})] * len(named)
    if named:
        function.properties[holder] = ArrayAttr(
            DictionaryAttr({INDEX_PATH: to_attribute([named[position]]), **attributes.data})
            for position, attributes in enumerate(old)
        )
