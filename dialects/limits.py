"""Limits on an input, far above real use. Past one, it is refused before it costs much.

docs/limits.md lists them.
"""

MOST_OPS = 2_000_000
MOST_NESTING = 50
"""Of regions, and of attributes or types. Deeper ones would exhaust Python's stack."""
MOST_RANK = 32
MOST_ELEMENTS = 1 << 40
MOST_EXPANSION = 1 << 30
"""The bytes that may be made from less: by unpacking, by repeating one value, or by rewriting."""
MOST_GROWTH = 16 << 20
"""The bytes by which rewriting one op may grow the model."""
MOST_REPLICAS = 4096
"""The devices that one XLA program runs on."""
