"""The custom op that ends an SSD detector: it decodes boxes, and drops those that overlap."""

from __future__ import annotations

from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.tensors import Shape

POST_PROCESS = "TFLite_Detection_PostProcess"


def detection_shapes(op: Operation) -> list[Shape]:
    """Return the shapes of its boxes, classes, scores and count, or none for any other op.

    Converters leave them out of the file.
    """
    if not isinstance(op, tfl.CustomOp) or op.custom_code != POST_PROCESS:
        return []
    from flatbuffers import flexbuffers

    try:
        options = flexbuffers.Loads(bytes(op.custom_option))
        count = int(options["max_detections"]) * int(options["max_classes_per_detection"])
    except Exception:  # The reader raises several kinds on damaged bytes.
        return []
    return [(1, count, 4), (1, count), (1, count), (1,)] if count > 0 else []
