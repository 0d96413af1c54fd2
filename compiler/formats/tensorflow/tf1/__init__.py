"""Saying with functions, handles and lists what TensorFlow 1 says with its own kinds of node."""

from __future__ import annotations

from xtac.compiler.formats.tensorflow.graphs import Graph, Library
from xtac.compiler.formats.tensorflow.tf1.arrays import with_lists
from xtac.compiler.formats.tensorflow.tf1.branches import with_branches
from xtac.compiler.formats.tensorflow.tf1.loops import with_loops
from xtac.compiler.formats.tensorflow.tf1.references import with_handles


def modernized(graph: Graph, library: Library) -> Graph:
    """The bodies of the outermost loops and branches go to `library`, and need the same again."""
    return with_branches(with_loops(with_lists(with_handles(graph)), library), library)
