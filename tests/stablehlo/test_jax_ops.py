"""Families of ops, against JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import linalg, special
from jax_harness import normal

SPECIALS = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5, -0.5, 1.5, 2.5, 3e9], np.float32)


def test_corner_values(harness):
    def corners(x, a, b, far, empty):
        hidden = jnp.where(jnp.zeros((2, 10), bool), x, -jnp.inf)
        return {
            "nan": (jnp.maximum(x, 0), jnp.minimum(0, x), jax.nn.relu(x), x.max(), x - x),
            "rounding": (jnp.round(x), lax.round(x), x.astype(np.int32), x.astype(np.uint8)),
            "division": (a // b, a % b, lax.div(a, b), lax.rem(a, b), lax.mulhi(a, b)),
            "shifts": (a << b, a >> b, lax.shift_right_logical(a, b), lax.clz(a)),
            "bits": (lax.reduce_precision(x / 3, 5, 3), jnp.signbit(x), jnp.isfinite(x)),
            "next": jnp.nextafter(x[5:], x[:5]).view(np.int32)[1:],
            "masked_row": jax.nn.softmax(hidden),
            "variance": far.var(),
            "empty": (empty.sum(0), empty.prod(0), empty.max(0, initial=-3), empty.T @ empty),
        }

    a = np.array([7, -7, 7, -7, 5, -(2**31), 1, -9], np.int32)
    b = np.array([2, 2, -2, -2, 0, -1, 32, 33], np.int32)
    harness.check(corners, SPECIALS, a, b, normal(64) + 1000, normal(0, 3), tolerance=1e-4)


def test_indexing(harness):
    def indexing(x, i, updates):
        rows = jax.vmap(lambda row, start: lax.dynamic_slice(row, (start, 1), (2, 2)))
        return {
            "wrapped": x[i],
            "filled": x.at[i].get(mode="fill", fill_value=-1),
            "clipped": jnp.take(x, i, axis=2, mode="clip"),
            "separated": x[i, :, i[::-1]],
            "along": jnp.take_along_axis(x, (i % 3)[:, None, None], axis=2),
            "batched": rows(x, i),
            "dropped": x.at[i].add(updates),
            "batched_scatter": jax.vmap(lambda row, at: row.at[at].max(0.5))(x, i),
            "clamped": lax.dynamic_update_slice(x, updates[:2, :2], (i[2], i[1], 0)),
            "backward": x[::-2, 3:0:-1],
            "padded": lax.pad(x, 9.0, [(-1, 2, 1), (0, -1, 0), (1, 1, 2)]),
        }

    harness.check(indexing, normal(5, 4, 3), np.int32([0, -1, 7, -9, 0]), normal(5, 4, 3))


def test_ordering(harness):
    def ordering(x, ties):
        return {
            "sort": jnp.sort(x),
            "argsort": (jnp.argsort(ties, axis=0), jnp.argsort(x, descending=True)),
            "two_keys": lax.sort((ties, ties[::-1], ties * 0.5), num_keys=2),
            "top_k": (lax.top_k(ties, 3), lax.top_k(x, 4), lax.approx_min_k(x[1:], 2)),
            "long_top_k": (lax.top_k(jnp.tile(x, 30), 63), lax.top_k(jnp.tile(ties, 40), 5)),
            "argmax": (x.argmax(), ties.argmin(1)),
        }

    harness.check(ordering, SPECIALS, normal(6, 7).astype(np.int32))


def test_running_reductions_are_scans(harness):
    def running(x):
        return x.cumsum(1), lax.cummax(x, 0, reverse=True), x.cumprod(0), lax.cumlogsumexp(x, 1)

    harness.check(running, normal(5, 33))
    assert "reduce_window(" not in harness.graph(harness.folder / "model.jaxexport")


def test_windows(harness):
    def pool(x):
        return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 2, 1), (1, 2, 1, 1), "SAME")

    def windows(x):
        padding = [(0, 0), (-1, 2), (1, 0), (0, 0)]
        dilated = lax.reduce_window(
            x, 0.0, lax.add, (1, 2, 2, 1), (1, 1, 2, 1), padding, (1, 2, 1, 1), (1, 1, 2, 1)
        )
        return dilated, jax.value_and_grad(lambda x: (pool(x) ** 2).sum())(x)

    harness.check(windows, np.round(normal(2, 7, 6, 3)))


def test_convolutions(harness):
    def convolve(x, w):
        return lax.conv_general_dilated(x, w, (2, 1), [(1, -1), (2, 0)], None, (1, 2), None, 2)

    def convolutions(x, w):
        transposed = lax.conv_transpose(
            x[:, :2], w, (2, 2), "SAME", dimension_numbers=("NCHW", "OIHW", "NHWC")
        )
        return transposed, jax.value_and_grad(lambda *a: (convolve(*a) ** 2).mean(), (0, 1))(x, w)

    harness.check(convolutions, normal(2, 4, 8, 7), normal(6, 2, 3, 2), tolerance=1e-4)


def test_control_flow(harness):
    def control(x, n):
        def step(total, row):
            total = lax.cond(row[0] > 0, lambda: total + row, lambda: total * x[0])
            return total, total.sum()

        halve = lax.while_loop(lambda s: s[0] > 1, lambda s: (s[0] // 2, s[1] + 1), (n, 0))
        picked = lax.switch(n, [jnp.sin, jnp.cos, jnp.exp], x)
        return lax.scan(step, x[1], x, reverse=True), halve, lax.optimization_barrier(picked)

    harness.check(control, normal(6, 3), np.int32(37))


def test_element_types(harness):
    types = [jnp.int4, jnp.uint4, np.int8, np.uint16, np.float16, jnp.bfloat16]
    types += [jnp.float8_e4m3fn, jnp.float8_e4m3fnuz, jnp.float8_e5m2, jnp.float8_e5m2fnuz]
    types += [jnp.float8_e8m0fnu, jnp.float4_e2m1fn, np.complex64]

    def convert(x):
        rounded = [jnp.where(x > 1, x.astype(t), np.array([1, 1, 1], t)) for t in types]
        masks = [np.arange(n) % 3 == 0 for n in (1, 3, 8, 9, 200)] + [np.ones(5, bool)]
        rounded += [x.astype(t).astype(np.int8) for t in (jnp.int2, jnp.uint2)]
        nibbles = lax.bitcast_convert_type(x, jnp.int4)
        views = x.view(np.uint8), nibbles, lax.bitcast_convert_type(nibbles[:, 4:], np.int16)
        return rounded, [mask ^ (x[0] > 0) for mask in masks], views

    harness.check(convert, np.float32([0.3, 1.1, 2.7]))


def test_random_bits_equal_those_of_jax(harness):
    def bits(key, philox):
        key, other = jax.random.split(jax.random.fold_in(key, 3))
        widths = (np.uint8, np.uint32, np.uint64)
        state = jax.random.key_data(philox)
        return {
            "key": key,
            "threefry": jax.random.bits(other, (5, 3), np.uint32),
            "philox": [jax.random.bits(philox, (7,), dtype) for dtype in widths],
            "xla_threefry": [
                lax.rng_bit_generator(state, shape, dtype, lax.RandomAlgorithm.RNG_THREE_FRY)
                for shape, dtype in zip([(3, 4), (3, 5, 1), ()], widths, strict=True)
            ],
            "xla_philox": lax.rng_bit_generator(state, (9,)),
            "normal": jax.random.normal(key, (40,), np.float32),
        }

    with jax.enable_x64():
        harness.check(bits, jax.random.key(1), jax.random.key(2**40 + 5, impl="rbg"))


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_linear_algebra(harness, dtype):
    def algebra(a, b):
        gram = a @ a.conj().mT + jnp.eye(5)
        return {
            "solve": jnp.linalg.solve(a, b),
            "cholesky": jnp.linalg.cholesky(gram.at[1, 2, 2].set(-1)),
            "wide_lu": lax.linalg.lu(b.mT.at[0, :, 0].set(0)),
            "right_side": lax.linalg.triangular_solve(
                gram, b.mT, left_side=False, transpose_a=True, conjugate_a=True
            ),
        }

    harness.check(
        algebra, normal(2, 5, 5, dtype=dtype), normal(2, 5, 3, dtype=dtype), tolerance=1e-3
    )


def test_inverse_and_determinant(harness):
    def algebra(a):
        return jnp.linalg.inv(a), jnp.linalg.slogdet(a)[:], linalg.solve_triangular(a, a, trans=1)

    with jax.enable_x64():
        harness.check(algebra, normal(9, 9, dtype=np.float64), tolerance=1e-9)


def test_fourier_transforms(harness):
    def transforms(prime, composite, real):
        spectrum = jnp.fft.rfft2(real)
        odd, even = jnp.fft.irfft2(spectrum, real.shape), jnp.fft.irfft(spectrum)
        return jnp.fft.fft(prime), jnp.fft.ifft(composite), spectrum, odd, even

    prime, composite = normal(2, 67, dtype=np.complex64), normal(3000, dtype=np.complex64)
    harness.check(transforms, prime, composite, normal(6, 15), tolerance=1e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-10)])
def test_special_functions(harness, dtype, tolerance):
    def functions(x, p, z):
        inverses = (jnp.arcsin, jnp.arccos, jnp.arctan, jnp.arcsinh, jnp.arccosh, jnp.arctanh)
        return {
            "gamma": (special.gammaln(x), special.digamma(x), special.polygamma(2, abs(x) + 0.1)),
            "others": (special.i1e(x), special.erfinv(p), special.zeta(abs(x) + 1, 0.7)),
            "complex": [f(z) for f in (*inverses, jnp.sinh, jnp.cosh)],
        }

    x = np.array([-7.3, -2, -0.4, 0, 1e-3, 1, 1.46, 2, 9.9, 10.1, 19.9, 20.1, np.nan], dtype)
    p = np.array([-1, -0.999999, -0.3, 0, 1e-9, 0.6, 0.998, 1 - 1e-12, 2], dtype)
    with jax.enable_x64(dtype == np.float64):
        z = normal(8, dtype=np.result_type(dtype, np.complex64)) * 2
        harness.check(functions, x, p, z, tolerance=tolerance)


def test_sharding_annotations(harness):
    mesh = jax.make_mesh((1,), ("x",), axis_types=(jax.sharding.AxisType.Auto,))

    def sharded(x):
        x = lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P("x")))
        return jax.shard_map(jnp.sin, mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"))(x)

    harness.check(sharded, normal(4))


def test_an_export_for_several_platforms_takes_the_cpu_branch(harness):
    a = normal(3, 3)
    function = jax.jit(jnp.linalg.inv)
    exported = jax.export.export(function, platforms=("tpu", "cpu"))(a)
    model = harness.write("model.jaxexport", exported.serialize())
    harness.expect(harness.evaluated(model), [a], function(a), 1e-4)


def test_products_of_complex_numbers_update_both_parts_together(harness):
    harness.check(lambda z: (z.prod(0), z.cumprod(0)), normal(3, 5, dtype=np.complex64))
