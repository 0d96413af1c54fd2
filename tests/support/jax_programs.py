"""JAX functions, in families. Each family is lowered as one program, with many results."""

from functools import partial

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
from jax import lax

from xtac.compiler import PassManager, Program, compile, default_registry, load, save

FAMILIES = {}
RNG = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return RNG.normal(size=shape).astype(dtype)


def family(*arguments, **options):
    def add(function):
        FAMILIES[function.__name__] = jax.jit(function, keep_unused=True, **options), arguments
        return function

    return add


def cleaned(source, passes="inline,cse"):
    module, registry = load(source), default_registry()
    PassManager.parse(passes, registry).run(registry.context(), module)
    return module


def compiled(text, folder, passes="inline,cse", **options):
    """Take `text` through the passes and their printed result, and return the program."""
    (folder / "in.mlir").write_text(text)
    save(cleaned(folder / "in.mlir", passes), folder / "clean.mlir")
    compile(folder / "clean.mlir", "xla-cpu", folder / "out", **options)
    return Program(folder / "out")


def arrays(tree):
    def plain(x):
        is_key = isinstance(x, jax.Array) and jnp.issubdtype(x.dtype, jax.dtypes.prng_key)
        return np.asarray(jax.random.key_data(x) if is_key else x)

    return [plain(x) for x in jax.tree.leaves(tree)]


def inputs_of(*arguments):
    return {f"arg{i}": x for i, x in enumerate(arrays(arguments))}


def assert_matches(results, expected):
    assert list(results) == [f"out{i}" for i in range(len(arrays(expected)))]
    for (name, got), want in zip(results.items(), arrays(expected), strict=True):
        if want.dtype.name in ("int2", "int4", "uint2", "uint4"):
            want = want.astype(want.dtype.name[:-1] + "8")
        assert (got.shape, got.dtype) == (want.shape, want.dtype), name
        if want.dtype.kind in "fc" and want.dtype.itemsize >= 4:
            tolerance = 1e3 * np.finfo(want.dtype).eps
            np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=name)
        else:
            assert got.tobytes() == want.tobytes(), name


def network(w, x, rows):
    y = jax.nn.relu(lax.conv(x, w, (1, 1), "SAME"))
    y = lax.reduce_window(y, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
    _, steps = lax.scan(lambda h, row: (jnp.tanh(h + row),) * 2, jnp.zeros(9), y.reshape(-1, 9))
    return (jnp.sort(steps[rows], axis=1) * jnp.arange(9.0)).sum()


NETWORK = normal(3, 2, 3, 3), normal(2, 2, 6, 6), np.int32([4, 0, 4, 2])
X, SQUARE, IMAGE = normal(4, 6), normal(5, 5), normal(2, 8, 8, 4)


@family(*NETWORK)
def network_and_gradient(w, x, rows):
    return jax.value_and_grad(network, (0, 1))(w, x, rows)


@jax.custom_vjp
def _with_clipped_gradient(x):
    return x


_with_clipped_gradient.defvjp(lambda x: (x, None), lambda _, g: (jnp.clip(g, -0.01, 0.01),))
WEIGHTS = {"table": normal(11, 8), "layers": {"qkv": normal(2, 8, 24), "mlp": normal(2, 8, 8)}}


@family(WEIGHTS, WEIGHTS, np.int32(3), RNG.integers(0, 11, (2, 6), np.int32), jax.random.key(0))
def transformer_step(weights, moments, step, tokens, key):
    @jax.checkpoint
    def layer(x, w):
        q, k, v = jnp.split((jax.nn.standardize(x) @ w["qkv"]).reshape(5, 6, 4), 3, axis=1)
        x += jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(5, 8)
        return x + _with_clipped_gradient(jax.nn.gelu(x @ w["mlp"] / 8)), None

    def loss(weights, row, key):
        x = weights["table"][row[:-1]] * jax.random.bernoulli(key, 0.9, (5, 8))
        logits = lax.scan(layer, x, weights["layers"])[0] @ weights["table"].T
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), row[1:, None], 1).mean()

    each = jax.vmap(loss, (None, 0, 0))
    keys = jax.random.split(key)
    value, gradients = jax.value_and_grad(lambda w: each(w, tokens, keys).sum())(weights)
    moments = jax.tree.map(lambda m, g: 0.9 * m**2 + 0.1 * g**2, moments, gradients)

    def moved(w, m, g):
        return w - 0.01 * g * lax.rsqrt(m / (1 - 0.9**step) + 1e-8)

    return value, jax.tree.map(moved, weights, moments, gradients), moments, step + 1


@family(X, np.int32(7))
def libraries(x, n):
    from jax.experimental import checkify, ode, pallas, sparse

    def kernel(given, result):
        result[...] = given[...] * 2

    matrix = sparse.BCOO.fromdense(jnp.where(x > 0, x, 0), nse=24)
    error, picked = checkify.checkify(lambda v: v[n], checkify.index_checks)(x)
    return (
        (matrix @ x.T, sparse.BCSR.fromdense(x, nse=24) @ x[0], jax.tree.leaves(error), picked),
        ode.odeint(lambda y, t: -y * t, x[0], jnp.arange(3.0)),
        pallas.pallas_call(kernel, jax.ShapeDtypeStruct(x.shape, x.dtype), interpret=True)(x),
    )


@family(X, normal(4, 6))
def elementwise(x, y):
    p, u = jnp.abs(x) + 0.5, jnp.tanh(x) * 0.9
    on_any = "sin cos tan sinh cosh arctan arcsinh exp exp2 expm1 cbrt sign ceil floor round square"
    on_any += " isfinite isinf isnan sinc i0 signbit trunc"
    special = "erf erfc gammaln digamma i0e i1e expit ndtr log_ndtr"
    return (
        [getattr(jnp, name)(x) for name in on_any.split()],
        [getattr(jsp.special, name)(p) for name in special.split()],
        [f(u) for f in (jnp.arcsin, jnp.arccos, jnp.arctanh, jnp.log1p, lax.erf_inv)],
        [f(p, y) for f in (jnp.power, jnp.arctan2, jnp.nextafter, jnp.mod, jnp.logaddexp)],
        (jnp.arccosh(p + 1), lax.zeta(p + 1, p), lax.polygamma(1.0, p), lax.igamma(p, p * 2)),
        (lax.round(x * 4), lax.clamp(-0.5, x, y), lax.reduce_precision(x, 5, 3), jnp.frexp(x)),
        lax.exp(x, accuracy=lax.AccuracyMode.DEFAULT),
    )


@family(np.int32([[7, -9, 0, 2**31 - 1]]), np.uint32([[3, 2**32 - 1, 5, 31]]), X[:1, :4] > 0)
def integers(i, u, b):
    return (
        (i // 3, i % 4, i << 2, i >> 1, u >> 1, ~i, i ^ 5, u * u, u < 4, i**3, jnp.gcd(i, 21)),
        (lax.clz(u), lax.population_count(i), lax.bitcast_convert_type(u, jnp.uint8)),
        (b & ~b, b.any(), b.cumsum(), jnp.where(b, i, -1), jnp.packbits(b), u.astype(float)),
    )


@family(X, np.int32([3, 0, 3, 9]), np.int32(2))
def indexing(x, i, n):
    rows = jnp.arange(4)
    return (
        (x[i], x[:, i], x[rows, i % 6], x[::-2, 1:5:2], x[n], jnp.take(x, i, 1, mode="fill")),
        (x.at[i].add(1.0), x.at[n].set(0.0), x.at[i, 1].max(0.3), x.at[rows, i].multiply(2.0)),
        (jax.vmap(lambda r, k: r[k])(x, i), jax.vmap(lambda r, k: r.at[k].add(1.0))(x, i)),
        (lax.dynamic_slice(x, (n, n), (2, 2)), lax.dynamic_update_slice(x, x[:1], (n, 0))),
        (jnp.pad(x, 2, "reflect"), lax.pad(x, 1.0, [(-1, 2, 1), (0, 0, 2)]), jnp.roll(x, n)),
        (jnp.tile(x, 2), jnp.tril(x), jnp.split(x, 2), jnp.nonzero(x > 0, size=5)),
        (
            jax.ops.segment_sum(x, i, 4),
            jnp.searchsorted(jnp.sort(x[0]), x[1]),
            jnp.unique(i, size=4),
        ),
    )


@family(X)
def reductions(x):
    return (
        (x.sum(0), x.prod(0), x.max(0), x.min(0), x.argmax(1), x.argmin(1), x.var(), x.sum(0)),
        (x.cumsum(1), lax.cummax(x), lax.cumlogsumexp(x), lax.associative_scan(jnp.add, x)),
        (jnp.sort(x), jnp.sort(x, descending=True), x.argsort(), jnp.median(x), lax.top_k(x, 2)),
        (lax.approx_max_k(x, 2), jax.nn.softmax(x), jax.nn.logsumexp(x), jnp.histogram(x, 4)),
        [
            lax.reduce(x[0, :2], 0.0, lambda a, b, t=t: (a + b).astype(t).astype(a.dtype), [0])
            for t in (jnp.float16, jnp.bfloat16)
        ],
        (-jnp.float32(2) * x, lax.reduce(x, -9.0, lambda a, b: jnp.maximum(a, b), [1])),
    )


@family(IMAGE, normal(3, 3, 2, 4), X)
def products(image, w, x):
    conv = partial(lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC"))

    def loss(image, w):
        y = conv(image, w, (2, 1), "SAME", rhs_dilation=(1, 2), feature_group_count=2)
        return lax.reduce_window(y, 0.0, lax.add, (1, 2, 2, 1), (1, 1, 1, 1), "SAME").var()

    return (
        jax.value_and_grad(loss, (0, 1))(image, w),
        lax.conv_transpose(image[..., :2], w, (2, 2), "SAME"),
        lax.conv_general_dilated(x, x, (), "VALID"),
        (
            jnp.convolve(x[0], x[1]),
            jnp.outer(x[0], x[1]),
            jnp.einsum("bijc,bikc->bjk", image, image),
        ),
        (jnp.dot(x, x.T, precision="highest"), jnp.dot(x, x.T, precision="F32_F32_F32")),
        lax.dot(*[(x * 9).astype(jnp.int8)[:, :4]] * 2, preferred_element_type=jnp.int32),
        lax.ragged_dot(x, jnp.stack([x.T, -x.T]), jnp.int32([1, 3])),
        jax.nn.dot_product_attention(image, image, image, is_causal=True),
        jax.image.resize(image, (2, 5, 11, 4), "cubic"),
    )


@family(X, np.int32(1))
def control_flow(x, n):
    def nested(x):
        def inner(c, row):
            return lax.cond(row[0] > 0, lambda: c * row, lambda: c + x[0]), c

        return lax.scan(jax.checkpoint(inner), x[1], x, reverse=True)[1].sum()

    ref = jax.new_ref(x)
    ref[n] += 1.0
    return (
        lax.switch(n, [jnp.sin, jnp.cos, lambda y: jnp.sin(x) + y], x),
        lax.while_loop(lambda c: c.sum() < 99, lambda c: c + jnp.abs(x), jnp.abs(x)),
        (lax.fori_loop(0, n + 2, lambda i, c: c * 2 + i, x), lax.map(jnp.sum, x), ref[...]),
        (jax.value_and_grad(nested)(x), jax.hessian(lambda v: jnp.sin(v).prod())(x[0])),
        (lax.optimization_barrier((x, n)), lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos)),
    )


@family(SQUARE, normal(5, 2))
def linear_algebra(a, b):
    spd, z, la = a @ a.T + 5 * jnp.eye(5), a + 1j * a.T, jnp.linalg
    return (
        (la.cholesky(spd), la.eigh(spd), la.svd(a), la.qr(a), la.solve(a, b), la.inv(spd)),
        (la.slogdet(a), la.eig(a), la.lstsq(a, b)[0], la.svd(z)[1], la.eigvalsh(z @ z.conj().T)),
        (jsp.linalg.lu(a), jsp.linalg.solve_triangular(spd, b), jsp.linalg.expm(a / 4)),
        (jsp.linalg.schur(a), jsp.linalg.hessenberg(a), jsp.linalg.qr(a, pivoting=True)),
        lax.linalg.tridiagonal_solve(a[0].at[0].set(0), a[1] + 9, a[2].at[4].set(0), b),
        jax.grad(lambda m: la.eigh(m)[0][0])(spd),
    )


@family(X, (X + 1j * X[::-1]).astype(np.complex64))
def spectra(x, z):
    return (
        (jnp.fft.fft(z), jnp.fft.ifft2(z), jnp.fft.rfft(x), jnp.fft.irfft(z), jsp.fft.dct(x)),
        (z.conj() * (1 - 2j), abs(z), jnp.angle(z), jnp.exp(z), z.real, z + np.complex64(X * 1j)),
    )


@family(jax.random.key(1), jax.random.PRNGKey(2), jax.random.key(3, impl="rbg"))
def random(key, raw, rbg):
    r = jax.random
    return (
        (r.split(key, 3), r.fold_in(key, 7), r.normal(key, (3,)), r.randint(raw, (3,), 0, 9)),
        (r.bernoulli(raw, 0.3, (4,)), r.permutation(key, 6), r.categorical(key, jnp.ones(5))),
        (r.uniform(rbg, (3,)), r.bits(rbg, (2,), jnp.uint8), r.gamma(key, 2.0)),
    )


@family(X)
def constants(x):
    odd = np.float32([np.nan, -np.nan, np.inf, -np.inf, -0.0, 1e-45, 3.4028235e38, 1 / 3])
    many = np.random.default_rng(1).normal(size=(40, 6)).astype(np.float32)
    twin = many.copy()
    twin[20, 3] += 1  # They differ only in the middle.
    flags = many.ravel() > 0
    return (
        [lax.bitcast_convert_type(c, jnp.uint32) for c in (odd, np.tile(odd, 20), *odd)],
        (1 / (jnp.abs(x) * 0.0), 1 / (jnp.abs(x) * -0.0), x @ many.T, x @ twin.T),
        [jnp.asarray(c) for c in (flags, flags[:8], flags[:9], np.ones(200, bool), many[:0])],
        jnp.asarray(np.complex64([complex(np.nan, -np.inf), complex(-0.0, 1e-3)])).view(jnp.uint32),
    )


@family(np.zeros((0, 3), np.float32), np.float32(2), X, np.bool_(True))
def edges(empty, scalar, x, flag):
    return empty, empty.sum(0), jnp.concatenate([empty.T, x[:3]], 1), scalar, x, x, ~flag, 7, x[:0]


@family(X, {"b": X[0], "a": (X[1], X[2])}, donate_argnums=(0, 1))
def donated(x, tree):
    return x * 2, jax.tree.map(lambda leaf: leaf + 1, tree), tree["b"][:2] * x[0, 0]


@partial(lax.composite, name="my.scaled")
def _scaled(x, *, by, table, label):
    return jax.nn.silu(x) * by


@family(X)
def annotated(x):
    from jax.experimental.compute_on import compute_on
    from jax.experimental.xla_metadata import set_xla_metadata

    with set_xla_metadata(note='a "b" %0 loc(#loc) stablehlo.add é'), jax.named_scope('odd "é'):
        marked = jax.jit(jnp.sin)(x)
    with compute_on("device_host"):
        hosted = jax.jit(lambda y: y * 3)(x)
    scaled = partial(_scaled, table=np.float32([1, np.inf]), label="é")
    return marked, hosted, scaled(x, by=2.0), scaled(x, by=-0.0), lax.empty((0,), float)


SMALL_TYPES = """
    bool int2 int4 int8 int16 uint2 uint4 uint8 uint16 bfloat16 float16 float4_e2m1fn float8_e3m4
    float8_e4m3 float8_e4m3b11fnuz float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz
    float8_e8m0fnu
""".split()  # noqa: SIM905


def every_value(name):
    """Every bit pattern of a type of up to 8 bits, and a spread of those of a wider one."""
    dtype = jnp.dtype(name)
    if dtype.itemsize == 2:
        return np.uint16([*range(0, 1 << 16, 257), 0x8000, 0x7F80, 0x7C00, 0xFC00]).view(dtype)
    count = 2 if name == "bool" else 1 << jax.dtypes.itemsize_bits(dtype)
    return np.arange(count, dtype=np.uint8).view(dtype)


@family(*map(every_value, SMALL_TYPES))
def small_types(*given):
    def forms(x):
        values = every_value(x.dtype.name)
        held = (np.resize(values, 300), values[:90], values[-90:], values[-1], values[len(x) // 2])
        return x[::-1], x.astype(jnp.float32), [jnp.asarray(c) for c in held]

    return [forms(x) for x in given]


@family(np.float64([1 + 2**-50, 1e300]), np.int64([2**62 + 1, -(2**63)]), np.uint64([2**64 - 1]))
def wide_types(f, i, u):
    exact = partial(lax.bitcast_convert_type, new_dtype=jnp.uint64)
    z = f * np.complex128([0.1 + 0.7j, 1e-290j])
    return exact(f + 0.1), exact(f * np.pi), i + (2**53 + 1), u - np.uint64(2**63 + 1), z, f
