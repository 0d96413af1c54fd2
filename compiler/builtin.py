"""What xtac comes with. Each entry names a module and a member of it, and imports nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from xdsl.dialects import get_all_dialects

from xtac.compiler import formats
from xtac.compiler.registry import DialectRegistry

if TYPE_CHECKING:
    from xtac.passes.rewrites.rule import Rule

DIALECTS = {
    "quant": "dialects.quant:Quant",
    "quantfork": "dialects.tfl:QuantFork",
    "stablehlo": "dialects.stablehlo:StableHLO",
    "tf": "dialects.tf:TF",
    "tf_device": "dialects.tf_device:TfDevice",
    "tf_executor": "dialects.tf_executor:TfExecutor",
    "tf_type": "dialects.tf_type:TfType",
    "tfl": "dialects.tfl:TFL",
}

PASSES = {
    "autodiff-forward": "passes.autodiff.derivatives:ForwardMode",
    "autodiff-reverse": "passes.autodiff.derivatives:ReverseMode",
    "canonicalize": "passes.canonicalize:Canonicalize",
    "cse": "passes.cse:CSE",
    "inline": "passes.inline:Inline",
    "symbol-dce": "passes.symbol_dce:SymbolDCE",
    "test-inject-error": "passes.inject_error:InjectError",
    "tf-legalize-to-stablehlo": "passes.legalize.to_stablehlo:LegalizeToStablehlo",
    "tf-place-for-xla": "passes.legalize.place:PlaceForXla",
    "tfl-apply-rewrites": "passes.rewrites.greedy:ApplyRewrites",
    "tfl-compute-cost": "passes.tac.compute_cost:ComputeCost",
    "tfl-device-transform-gpu": "passes.tac.device_transform:DeviceTransformGpu",
    "tfl-device-transform-nnapi": "passes.tac.device_transform:DeviceTransformNnapi",
    "tfl-fold-constants-to-subgraph": "passes.tac.fold_constants:FoldConstantsToSubgraph",
    "tfl-get-alternative-subgraph": "passes.tac.alternatives:GetAlternativeSubgraph",
    "tfl-get-op-cost": "passes.tac.op_cost:GetOpCost",
    "tfl-hoist-host-ops": "passes.tac.hoist_host_ops:HoistHostOps",
    "tfl-infer-shapes": "passes.infer_shapes:InferShapes",
    "tfl-inline-subgraphs": "passes.tac.inline_subgraphs:InlineSubgraphs",
    "tfl-legalize-views": "passes.tac.legalize_views:LegalizeViews",
    "tfl-pick-subgraphs": "passes.tac.pick_subgraphs:PickSubgraphs",
    "tfl-raise-target-subgraphs": "passes.tac.raise_subgraphs:RaiseTargetSubgraphs",
    "tfl-tac-filter": "passes.tac.filter:TacFilter",
    "tfl-target-annotation": "passes.tac.target_annotation:TargetAnnotation",
    "tfl-use-profile": "passes.tac.use_profile:UseProfile",
}

PIPELINES = {
    "cleanup": ("canonicalize,cse,symbol-dce", "Simplify, merge and remove what is unused."),
}

TARGETS = {
    "litert-gpu": "targets.litert_gpu:TARGET",
    "xnnpack": "targets.xnnpack:TARGET",
    "ethos-u55": "targets.ethos_u:U55",
    "ethos-u65": "targets.ethos_u:U65",
    "ethos-u85": "targets.ethos_u:U85",
    "xla-cpu": "targets.xla:CPU",
    "xla-gpu": "targets.xla:GPU",
    "tpu": "targets.xla:TPU",
    "generic-cpu": "targets.generic:CPU",
    "generic-gpu": "targets.generic:GPU",
    "generic-nnapi": "targets.generic:NNAPI",
}


def loader(path: str) -> Callable[[], Any]:
    module, _, member = path.partition(":")
    return lambda: getattr(import_module(f"xtac.{module}"), member)


def _rules() -> Iterable[tuple[str, Rule]]:
    from xtac.passes.rewrites import builtin_rules

    return ((rule.name, rule) for rule in builtin_rules())


def builtin_registry() -> DialectRegistry:
    """Return a registry of xtac's own parts and of xDSL's dialects, with no plugins."""
    registry = DialectRegistry()
    for name, load in get_all_dialects().items():
        if name not in DIALECTS:
            registry.dialects.add(name, load, "xDSL")
    for name, path in DIALECTS.items():
        registry.dialects.add(name, loader(path), "xtac")
    for name, path in PASSES.items():
        registry.passes.add(name, loader(path), "xtac")
    for name, path in TARGETS.items():
        registry.targets.add(name, loader(path), "xtac")
    registry.rewrites.add_later(_rules, "xtac")
    registry.source = "xtac"
    for name, (text, summary) in PIPELINES.items():
        registry.add_pipeline(name, text, summary)
    for importer in (formats.MLIR_IMPORTER, formats.TFLITE_IMPORTER):
        registry.add_importer(importer)
    for exporter in (formats.MLIR_EXPORTER, formats.TFLITE_EXPORTER):
        registry.add_exporter(exporter)
    for exporter in (formats.RTMETA_EXPORTER, formats.PARTITIONS_EXPORTER, formats.HEADER_EXPORTER):
        registry.add_exporter(exporter)
    registry.source = None
    return registry
