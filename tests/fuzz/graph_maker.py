"""Seeded `tfl` graphs: a few random steps on a tensor, or on a model that Ethos-U refuses."""

from fuzz import control_steps, graph_steps, hard_steps
from fuzz.idioms import IDIOMS
from support import gpu_steps
from support.control_flow import without_shapes
from support.ethos_u_families import FAMILIES, some_type
from support.gpu_families import Maker
from support.gpu_steps import dims, is_integer, need
from xtac.dialects.semantics import Unknown
from xtac.dialects.symbols import main_function
from xtac.dialects.tensors import facts
from xtac.passes.rewrites.engine.sharing import protect_shared_tensors
from xtac.targets.partitioning import operators

_LARGEST = 8000
_STEPS = [
    *gpu_steps.STEPS.values(),
    *[*graph_steps.STEPS.values(), *control_steps.STEPS.values()] * 2,
]
_QUANTIZED_STEPS = [*_STEPS, *[graph_steps.island] * 15, *[hard_steps.singular_island] * 4]
_IMAGE_STEPS = [graph_steps.convolution, graph_steps.layer_and_reader, graph_steps.pool]


class Grower(Maker):
    """Operands may be earlier tensors too, so that ops have several readers."""

    def __init__(self, seed):
        super().__init__(seed)
        self.tensors, self.outputs = [], []

    def other(self, shape, like):
        wanted = tuple(shape), facts(like).element
        earlier = [x for x in self.tensors if (dims(x), facts(x).element) == wanted]
        return self.pick(*earlier) if earlier and self.pick(0, 1) else super().other(shape, like)

    def weights(self, shape, like):
        """Now and then they are far from 1, or some are 0."""
        if self.rng.random() < 0.9 or not (is_integer(like) or gpu_steps.is_float(like)):
            return super().weights(shape, like)
        if is_integer(like):
            return self.constant(self.numbers.integers(1, 2**25, shape), facts(like).kind)
        scale = self.pick(1e-4, 300, self.numbers.integers(0, 2, shape))
        return self.constant(self.numbers.uniform(-1, 1, shape) * scale, "float32")

    def grown(self, x, step):
        """Return what `step` makes of `x`. Its other results become outputs."""
        made = step(self, x)
        *others, y = made if isinstance(made, list | tuple) else [made]
        for z in (*others, y):
            need(dims(z) is not None and len(dims(z)) <= 6)
            need(0 < facts(z).size <= max(_LARGEST, facts(x).size))
        self.tensors += [y] if y.owner.parent is self.block else []
        self.outputs += others
        return y

    def start(self):
        """Return the first tensor, and the steps that suit it best."""
        if self.rng.random() < 0.2:
            family = self.pick(*(make for name, make in FAMILIES.items() if self._wants(name)))
            body = main_function(family(self.rng.getrandbits(32))).body
            self.block = body.detach_block(0)
            self._insert = self.block.add_op
            *self.outputs, x = self.block.last_op.operands
            self.block.erase_op(self.block.last_op)
            return x, []
        if self.rng.random() < 0.15:
            return self.pick(*hard_steps.OPENINGS)(self), []
        kind = self.pick(*["float32"] * 5, *[some_type(self.rng)] * 4, self.pick("int32", "int64"))
        shape, favoured = self.shape(self.pick(0, 1, 2, 2, 3, 3, 4, 4, 4, 5, 5, 6)), []
        if kind not in ("int32", "int64") and self.pick(0, 0, 1):
            sides = (self.rng.randint(1, 12) for _ in range(2))
            shape, favoured = (self.pick(1, 1, 1, 2), *sides, self.pick(1, 3, 4, 16)), _IMAGE_STEPS
        elif len(shape) < 5 and self.rng.random() < 0.12:
            favoured = [*control_steps.STEPS.values()]
        if shape and kind not in ("int32", "int64") and self.rng.random() < 0.1:
            shape = (-1, *shape[1:])
        return self.input(shape, kind), favoured

    def _wants(self, family):
        """Lengths past a limit of 4096 or 65536 take long to run, so they are rarer."""
        return not family.startswith("long_") or self.pick(0, 0, 1)


def _idiom(m):
    try:
        return m.pick(*IDIOMS)(m)
    except ValueError as error:  # NumPy raises it for a dynamic length.
        raise Unknown(str(error)) from None


def random_graph(seed, is_idiom=False):
    """Return a module, which LiteRT may still refuse. Raises `Unknown`."""
    m = Grower(seed)
    x, favoured = (_idiom(m), []) if is_idiom else m.start()
    m.tensors.append(x)
    wanted = m.pick(0, 1, 1, 2) if m.block.first_op else m.pick(1, 1, 2, 2, 2, 3, 3, 5)
    for _ in range(40):
        if not wanted or not (facts(x).quantization or is_integer(x) or gpu_steps.is_float(x)):
            break
        steps = _QUANTIZED_STEPS if facts(x).quantization else _STEPS
        source = m.pick(*[x] * 5, m.pick(*m.tensors))
        kept = len(m.tensors), len(m.outputs)
        try:
            y = m.grown(source, m.pick(*(favoured if favoured and m.pick(0, 1) else steps)))
        except (Unknown, ValueError):  # NumPy raises the second for a dynamic length.
            del m.tensors[kept[0] :], m.outputs[kept[1] :]
            continue
        if source is not x or m.pick(*[0] * 7, 1):
            m.outputs.append(x)
        x, wanted = y, wanted - 1
    module = m.module([y for y in dict.fromkeys([*m.outputs, x]) if y not in m.block.args])
    # A rule sees a few ops, and compiling many refused ones takes most of the time.
    need(len(operators(main_function(module))) <= (30 if is_idiom else m.pick(8, 8, 8, 12, 12, 30)))
    protect_shared_tensors(module)  # Or LiteRT would get the input itself wrong.
    return without_shapes(module) if m.rng.random() < 0.04 else module
