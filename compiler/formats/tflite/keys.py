"""The names of the attributes that carry a .tflite file's contents. See docs/formats.md."""

from xtac.dialects import constants, signatures

FORMAT_VERSION = "xtac.format_version"
CURRENT_FORMAT = 1

# On the module.
SCHEMA_VERSION = "tfl.schema_version"
DESCRIPTION = "tfl.description"
METADATA = "tfl.metadata"
SAVED_MODEL = "tf_saved_model.semantics"
REPEATED_METADATA = "xtac.repeated_metadata"
METADATA_BUFFERS = "xtac.metadata_buffers"
SIGNATURES = signatures.SIGNATURES
ARCHIVE = "xtac.archive"
PINNED_DATA = "xtac.pinned_data"
MEMORY_PLAN = "xtac.memory_plan"
OPERATOR_SOURCES = "xtac.operator_sources"
LOW_RUNTIME = "xtac.low_runtime_version"
EXTERNAL_BUFFERS = "xtac.external_buffers"
WEIGHTS_OUTSIDE = constants.WEIGHTS_OUTSIDE

# On a function.
SUBGRAPH = "xtac.subgraph"

# On an op.
NO_OPTIONS = "xtac.no_options"
OPERATOR = "xtac.operator"
INTERMEDIATES = "xtac.intermediates"
