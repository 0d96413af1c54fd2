"""What xtac comes with. Each entry says where a part is defined, and imports nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from xdsl.dialects import get_all_dialects

from xtac.compiler import formats
from xtac.compiler.formats.exporters import (
    HEADER_EXPORTER,
    PARTITIONS_EXPORTER,
    RTMETA_EXPORTER,
    SOURCE_EXPORTER,
    TOSA_EXPORTER,
)
from xtac.compiler.registry.dialect_registry import OURS, DialectRegistry

if TYPE_CHECKING:
    from xtac.passes.framework.rule import Rule

DIALECTS = {
    "chlo": "dialects.stablehlo:CHLO",
    "mhlo": "dialects.stablehlo:MHLO",
    "quant": "dialects.quant:Quant",
    "quantfork": "dialects.tfl:QuantFork",
    "sdy": "dialects.stablehlo:SDY",
    "stablehlo": "dialects.stablehlo:StableHLO",
    "tf": "dialects.tf:TF",
    "tf_device": "dialects.tf_device:TfDevice",
    "tf_executor": "dialects.tf_executor:TfExecutor",
    "tf_saved_model": "dialects.tf_saved_model:TfSavedModel",
    "tf_type": "dialects.tf_type:TfType",
    "tfl": "dialects.tfl:TFL",
    "tosa": "dialects.tosa:TOSA",
}

PASSES = {
    "autodiff-forward": "autodiff.derivatives",
    "autodiff-reverse": "autodiff.derivatives",
    "canonicalize": "cleanup.canonicalize",
    "cse": "cleanup.cse",
    "inline": "functions.inline",
    "stablehlo-wrap-as-cluster": "stablehlo.wrapping",
    "symbol-dce": "functions.symbol_dce",
    "test-inject-error": "framework.inject_error",
    "tf-legalize-to-stablehlo": "legalize.to_stablehlo",
    "tf-pin-random-numbers": "cluster.draws",
    "tf-place-for-xla": "legalize.place",
    "tf-unmark-partial-jit": "legalize.partial_jit",
    "tf-canonicalize-compile-and-replicate-attributes": "cluster.marks",
    "tf-device-cluster-formation": "cluster.formation.device_formation",
    "tf-device-cluster-inlining": "cluster.formation.inlining",
    "tf-device-cluster-outlining": "cluster.formation.outline",
    "tf-device-constant-sinking": "cluster.formation.outline",
    "tf-device-decompose-resource-ops": "cluster.resources.decomposition",
    "tf-device-decompose-resource-ops-in-cluster": "cluster.resources.decomposition",
    "tf-device-recompute-lists": "cluster.formation.recomputing",
    "tf-executor-to-functional-conversion": "cluster.formation.functional",
    "tf-extract-outside-compilation": "cluster.formation.splitting",
    "tf-replicate-invariant-op-hoisting": "cluster.tpu.hoisting",
    "tf-resource-op-lifting": "cluster.resources.lifting",
    "tf-tpu-cluster-formation": "cluster.tpu.formation",
    "tf-tpu-merge-variables-with-execute": "cluster.tpu.variable_merging",
    "tf-tpu-resource-partition": "cluster.tpu.sharding_identification",
    "tf-tpu-rewrite": "cluster.tpu.rewrite",
    "tf-tpu-sharding-identification": "cluster.tpu.sharding_identification",
    "tf-tpu-variable-runtime-reformatting": "cluster.tpu.reformatting",
    "tf-verify-clustering": "cluster.marks",
    "tf-xla-cluster-formation": "cluster.formation.xla_formation",
    "tf-xla-rewrite": "cluster.formation.xla_rewrite",
    "tfl-apply-rewrites": "tac.apply_rewrites",
    "tfl-change-interface": "interface.change_interface",
    "tfl-compute-cost": "tac.multi_device.compute_cost",
    "tfl-configure-target": "tac.configure_target",
    "tfl-device-transform-gpu": "tac.multi_device.device_transform",
    "tfl-device-transform-nnapi": "tac.multi_device.device_transform",
    "tfl-drop-arena-plan": "memory.plan",
    "tfl-expand-recurrent": "recurrent.expand_recurrent",
    "tfl-fit-to-target": "tac.fit_to_target",
    "tfl-fold-constants-to-subgraph": "tac.multi_device.fold_constants",
    "tfl-get-alternative-subgraph": "tac.multi_device.alternatives",
    "tfl-get-op-cost": "tac.multi_device.op_cost",
    "tfl-legalize-custom-ops": "custom.legalize",
    "tfl-infer-shapes": "inputs.infer_shapes",
    "tfl-inline-subgraphs": "tac.multi_device.inline_subgraphs",
    "tfl-limit-memory": "memory.limit_memory",
    "tfl-legalize-views": "tac.multi_device.legalize_views",
    "tfl-lower-to-target": "legalize.conversion.target",
    "tfl-order-ops": "memory.order",
    "tfl-pick-subgraphs": "tac.multi_device.pick_subgraphs",
    "tfl-plan-arena": "memory.plan",
    "tfl-raise-target-subgraphs": "tac.multi_device.raise_subgraphs",
    "tfl-rescale": "tac.rescale",
    "tfl-state-ranges": "inputs.input_ranges",
    "tfl-tac-filter": "tac.filter",
    "tfl-target-annotation": "tac.target_annotation",
    "tfl-to-tosa": "legalize.tosa.to_tosa",
    "tfl-use-profile": "tac.use_profile",
    "tfl-spell-out-file": "tac.spell_out",
    "tfl-wide-in-float": "tac.wide_in_float",
}
"""The module of each pass, within `xtac.passes`. Its class is the one with that `name`."""

PIPELINES = {
    "tf-clustering": (
        "tf-executor-to-functional-conversion,tf-pin-random-numbers,"
        "tf-canonicalize-compile-and-replicate-attributes,"
        "tf-tpu-cluster-formation,tf-xla-cluster-formation,tf-verify-clustering,"
        "tf-device-cluster-inlining,symbol-dce,tf-device-decompose-resource-ops-in-cluster,"
        "tf-extract-outside-compilation,tf-resource-op-lifting,tf-tpu-resource-partition,"
        "tf-device-recompute-lists,tf-device-cluster-inlining,tf-device-constant-sinking,"
        "tf-device-cluster-formation,symbol-dce,"
        "tf-device-cluster-outlining,tf-tpu-sharding-identification",
        "Gather what a TensorFlow program marks for devices into functions on plain values.",
    ),
    "tfrt-lower-cluster-to-runtime-ops-tpu": (
        "tf-tpu-rewrite,symbol-dce,tf-replicate-invariant-op-hoisting,"
        "tf-tpu-merge-variables-with-execute,tf-tpu-variable-runtime-reformatting,symbol-dce",
        "Lower TPU clusters to the ops that compile and run them.",
    ),
    "tfrt-lower-cluster-to-runtime-ops-non-tpu": (
        "tf-xla-rewrite,symbol-dce",
        "Lower the clusters for CPUs and GPUs to tf.XlaLaunch.",
    ),
    "cleanup": ("canonicalize,cse,symbol-dce", "Simplify, merge and remove what is unused."),
}

TARGETS = {
    "litert-gpu": "targets.litert_gpu:TARGET",
    "tflite-gpu": "targets.tflite_gpu:TARGET",
    "xnnpack": "targets.xnnpack:TARGET",
    "micro": "targets.micro:TARGET",
    "ethos-u55": "targets.ethos_u:U55",
    "ethos-u65": "targets.ethos_u:U65",
    "ethos-u85": "targets.ethos_u:U85",
    "tosa": "compiler.driver.tosa_target:TARGET",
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


def load_pass(name: str) -> Any:
    members = vars(import_module(f"xtac.passes.{PASSES[name]}")).values()
    return next(x for x in members if isinstance(x, type) and vars(x).get("name") == name)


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
        registry.dialects.add(name, loader(path), OURS)
    for name in PASSES:
        registry.passes.add(name, partial(load_pass, name), OURS)
    for name, path in TARGETS.items():
        registry.targets.add(name, loader(path), OURS)
    registry.rewrites.add_later(_rules, OURS)
    registry.source = OURS
    for name, (text, summary) in PIPELINES.items():
        registry.add_pipeline(name, text, summary)
    for importer in (formats.MLIR_IMPORTER, formats.GRAPH_DEF_IMPORTER, formats.TFLITE_IMPORTER):
        registry.add_importer(importer)
    for exporter in (formats.MLIR_EXPORTER, formats.TFLITE_EXPORTER):
        registry.add_exporter(exporter)
    for exporter in (RTMETA_EXPORTER, PARTITIONS_EXPORTER, HEADER_EXPORTER, SOURCE_EXPORTER):
        registry.add_exporter(exporter)
    registry.add_exporter(TOSA_EXPORTER)
    registry.source = None
    return registry
