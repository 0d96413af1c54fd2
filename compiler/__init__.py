"""The public Python API. docs/python-api.md describes it.

What is not listed here may change from one release to the next. Each name is imported on first
use, so that a tool pays only for what it runs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xtac.compiler.driver.checking import check as check
    from xtac.compiler.driver.compilation import compile as compile
    from xtac.compiler.driver.differentiation import Derivative as Derivative
    from xtac.compiler.driver.differentiation import grad as grad
    from xtac.compiler.driver.timing.calibration import calibrate as calibrate
    from xtac.compiler.driver.verifying import verify as verify
    from xtac.compiler.formats import Exporter as Exporter
    from xtac.compiler.formats import Importer as Importer
    from xtac.compiler.modules import load as load
    from xtac.compiler.modules import save as save
    from xtac.compiler.pipeline.pass_manager import Instrumentation as Instrumentation
    from xtac.compiler.pipeline.pass_manager import PassFailure as PassFailure
    from xtac.compiler.pipeline.pass_manager import PassManager as PassManager
    from xtac.compiler.pipeline.steps import Fallback as Fallback
    from xtac.compiler.pipeline.steps import Nested as Nested
    from xtac.compiler.pipeline.steps import PassSchedule as PassSchedule
    from xtac.compiler.pipeline.steps import PassState as PassState
    from xtac.compiler.registry.dialect_registry import DialectRegistry as DialectRegistry
    from xtac.compiler.registry.plugins import default_registry as default_registry
    from xtac.compiler.registry.plugins import load_plugin as load_plugin
    from xtac.compiler.report.coverage import Coverage as Coverage
    from xtac.compiler.report.record import Compilation as Compilation
    from xtac.compiler.runtime.request import Task as Task
    from xtac.compiler.runtime.xla.program import Program as Program
    from xtac.compiler.verification.verifier import Verification as Verification
    from xtac.passes.analysis.ranges import Ranges as Ranges
    from xtac.passes.framework.context import Pass as Pass
    from xtac.passes.framework.context import PassContext as PassContext
    from xtac.passes.framework.diagnostics import CompileError as CompileError
    from xtac.passes.framework.diagnostics import Diagnostic as Diagnostic
    from xtac.targets.placement import Placement as Placement

_HOMES = {
    "compiler.driver.timing.calibration": "calibrate",
    "compiler.driver.checking": "check",
    "compiler.driver.compilation": "compile",
    "compiler.report.record": "Compilation",
    "compiler.report.coverage": "Coverage",
    "compiler.driver.differentiation": "Derivative grad",
    "compiler.formats": "Exporter Importer",
    "compiler.modules": "load save",
    "compiler.pipeline.pass_manager": "Instrumentation PassFailure PassManager",
    "compiler.pipeline.steps": "Fallback Nested PassSchedule PassState",
    "compiler.registry.plugins": "default_registry load_plugin",
    "compiler.registry.dialect_registry": "DialectRegistry",
    "compiler.verification.verifier": "Verification",
    "compiler.driver.verifying": "verify",
    "compiler.runtime.xla.program": "Program",
    "compiler.runtime.request": "Task",
    "passes.analysis.ranges": "Ranges",
    "passes.framework.context": "Pass PassContext",
    "passes.framework.diagnostics": "CompileError Diagnostic",
    "targets.placement": "Placement",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_HOME_OF)

    def __getattr__(name: str) -> Any:
        if name not in _HOME_OF:
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        return getattr(import_module(f"xtac.{_HOME_OF[name]}"), name)
