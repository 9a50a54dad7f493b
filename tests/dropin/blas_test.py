"""Run with librepro_blas.so preloaded and REPRO_STRICT=1, in either REPRO_MODE."""

import ctypes
import multiprocessing
import os
import shlex
import subprocess
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import numpy as np

EXACT = os.environ.get("REPRO_MODE") == "exact"
SHIM = ctypes.CDLL(os.environ["LD_PRELOAD"])
ROW_MAJOR, COL_MAJOR, PLAIN, TRANSPOSED, UPPER, LOWER = 101, 102, 111, 112, 121, 122
RANDOM = np.random.default_rng(8)


def rounded(value, dtype):
    """A Fraction in the normal range, to nearest even."""
    if value == 0:
        return value
    top = value.numerator.bit_length() - value.denominator.bit_length()
    top -= abs(value) < Fraction(2) ** top
    unit = Fraction(2) ** (top - int(np.finfo(dtype).nmant))
    return round(value / unit) * unit


def product_by_definition(a, b):
    def element(row, column):
        total = Fraction(0)
        for x, y in zip(row.tolist(), column.tolist(), strict=True):
            total += Fraction(x) * Fraction(y)
            total = total if EXACT else rounded(total, a.dtype)
        return float(rounded(total, a.dtype))

    return np.array([[element(row, column) for column in b.T] for row in a], a.dtype)


def sum_by_definition(terms):
    """Of f64 terms, whose number is a power of two."""
    if EXACT:
        return float(sum(map(Fraction, terms.tolist())))
    while len(terms) > 1:
        terms = terms[0::2] + terms[1::2]
    return terms[0]


def dot_by_definition(x, y):
    return product_by_definition(x[None], y[:, None])[0, 0]


def short_numbers(count):
    """Their products are exact in f64, but their sums are not."""
    return RANDOM.standard_normal(count).astype(np.float32) * 2.0 ** RANDOM.integers(-20, 20, count)


def call(name, *arguments, result=None, integer=ctypes.c_int):
    """By Fortran's convention, unless the name is CBLAS's."""

    def convert(argument):
        if isinstance(argument, np.ndarray):
            return ctypes.c_void_p(argument.ctypes.data)
        if isinstance(argument, bytes):
            return argument
        value = integer(argument) if isinstance(argument, int) else np.ctypeslib.as_ctypes(np.array(argument))
        return value if "cblas" in name else ctypes.byref(value)

    routine = SHIM[name]
    routine.restype = result
    return routine(*map(convert, arguments))


def python(code, **environment):
    environment = {**os.environ, "REPRO_STRICT": "0", **environment}
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=60
    )


def square(a):
    return a @ a


class Case(unittest.TestCase):
    def assert_same_bits(self, actual, expected):
        self.assertEqual(np.asarray(actual).tobytes(), np.asarray(expected).tobytes())


class NumPy(Case):
    def test_products_have_the_defined_bits(self):
        for dtype in np.float32, np.float64:
            a = RANDOM.standard_normal((3, 500)).astype(dtype)
            b = RANDOM.standard_normal((500, 2)).astype(dtype)
            expected = product_by_definition(a, b)
            self.assert_same_bits(a @ b, expected)
            self.assert_same_bits(np.asfortranarray(a) @ np.asfortranarray(b), expected)
            self.assert_same_bits(a[0] @ b, expected[0])
            self.assert_same_bits(a @ b[:, 1], expected[:, 1])
            self.assert_same_bits(a @ a.T, product_by_definition(a, a.T))

    def test_the_manuals_command(self):
        page = (Path(__file__).parents[2] / "docs/guide/blas.md").read_text()
        command = (
            page.split("```sh")[1].split("```")[0].replace("build/lib/librepro_blas.so", '"$LD_PRELOAD"')
        )
        command = command.replace("python", shlex.quote(sys.executable))
        self.assertEqual(subprocess.check_output(command, shell=True, text=True), "1.0\n")

    def test_a_dot_has_the_defined_bits(self):
        x, y = short_numbers(1024), short_numbers(1024)
        self.assert_same_bits(x @ y, dot_by_definition(x, y))

    def test_a_row_agrees_with_itself_in_dot_gemv_gemm_and_syrk(self):
        code = """
import numpy as np
for dtype in np.float32, np.float64:
    for k in 2, 100, 4099, 140_000:
        x = np.random.default_rng(k).standard_normal((6, k)).astype(dtype)
        w = x[3].copy()
        ways = [x @ w, w @ x.T, (x @ x.T)[3], (x @ x.T.copy())[3], [row @ w for row in x]]
        ways += [[(x[i : i + 1] @ w)[0] for i in range(6)], [np.vdot(row, w) for row in x.T.copy().T]]
        print(len({np.array(way).tobytes() for way in ways}) == 1)
"""
        self.assertEqual(python(code).stdout, "True\n" * 8)
        self.assertIn("False", python(code, LD_PRELOAD="").stdout)

    def test_routines_left_to_openblas_ignore_its_threads(self):
        code = """
import hashlib, importlib.util, os, sys
os.environ.update(dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"], "%d"))
import numpy as np
a = np.random.default_rng(8).standard_normal((200, 200))
z = (a + 1j * a.T).ravel()
results = [np.linalg.solve(a, a.T), np.linalg.cholesky(a + a.T + 99 * np.eye(200)), z @ z]
if importlib.util.find_spec("scipy"):
    import scipy.linalg
    results.append(scipy.linalg.lu_factor(a)[0])
print(hashlib.sha256(b"".join(result.tobytes() for result in results)).hexdigest())
"""

        def results(**environment):
            runs = [python(code % threads, **environment) for threads in (1, 2)]
            self.assertEqual([run.stderr for run in runs], ["", ""])
            return {run.stdout for run in runs}

        self.assertEqual(len(results()), 1)
        if len(os.sched_getaffinity(0)) > 1:
            self.assertEqual(len(results(LD_PRELOAD="")), 2)

    def test_floating_point_flags(self):
        def flags(product, a, b):
            raised = set()
            with np.errstate(all="call", call=lambda kind, _: raised.add(kind)):
                product(a, b)
            return raised

        products = [
            lambda a, b: a @ b.T,
            lambda a, b: np.asfortranarray(a) @ b.T,
            lambda a, b: a @ b[-1],
            lambda a, b: a[-1] @ b.T,
            lambda a, b: a[-1] @ b[-1],
        ]
        for dtype in np.float32, np.float64:
            huge, tiny, least = (
                getattr(np.finfo(dtype), name) for name in ("max", "tiny", "smallest_subnormal")
            )
            for row, column, expected in [
                ([1, 2], [3, 4], set()),
                ([0, 1], [1, 0], set()),
                ([np.inf, 1], [1, 1], set()),
                ([np.nan, 1], [1, 1], set()),
                ([least, 0], [1, 1], set()),
                ([tiny, 0], [0, tiny], set()),
                ([huge, huge], [1, 1], {"overflow"}),
                ([np.inf, np.inf], [1, -1], {"invalid value"}),
                ([np.inf, 1], [0, 1], {"invalid value"}),
                ([tiny, 0], [tiny, 0], {"underflow"}),
            ]:
                # The one output lies at the far corner, where another thread is likely to compute it.
                a, b = np.zeros((300, 2), dtype), np.ones((5000, 2), dtype)
                a[-1], b[-1] = row, column
                b[:-1] = column
                for product in products:
                    self.assertEqual(flags(product, a, b), expected, (dtype, row, column))
            a = np.full((200, 2), huge, dtype)
            self.assertEqual(flags(np.matmul, a, a.T), {"overflow"})

    def test_syrk_has_gemms_bits(self):
        for rows in 128, 129, 300, 515:
            a = RANDOM.standard_normal((rows, 40))
            self.assert_same_bits(a @ a.T, a @ a.T.copy())

    def test_a_row_ignores_the_batch(self):
        x = RANDOM.standard_normal((65, 700), np.float32)
        w = RANDOM.standard_normal((90, 700), np.float32)
        self.assertEqual(len({(x[:rows] @ w.T)[0].tobytes() for rows in (1, 2, 5, 17, 65)}), 1)

    def test_lapack_still_works(self):
        a = RANDOM.standard_normal((150, 150))
        u, values, v = np.linalg.svd(a)
        np.testing.assert_allclose(u * values @ v, a, atol=1e-10)
        np.testing.assert_allclose(np.linalg.solve(a, a), np.eye(150), atol=1e-9)
        np.testing.assert_allclose(np.linalg.eigvalsh(a @ a.T)[::-1], values**2, atol=1e-9)

    def test_threads_and_forked_children_agree(self):
        a = RANDOM.standard_normal((256, 256))
        expected = square(a)
        with ThreadPoolExecutor(3) as threads:
            in_threads = threads.map(square, [a] * 30)  # They are at work during the forks.
            with multiprocessing.get_context("fork").Pool(2) as children:
                in_children = children.map_async(square, [a] * 4).get(timeout=60)
        for result in [*in_threads, *in_children]:
            self.assert_same_bits(result, expected)


class Routines(Case):
    def test_every_family_of_names_and_every_increment(self):
        x, y = short_numbers(192), short_numbers(64)
        families = [("", "", ctypes.c_int32), ("", "64_", ctypes.c_int64)]
        for prefix, suffix, integer in families + [("scipy_", *family[1:]) for family in families]:
            for pattern in f"{prefix}cblas_%s{suffix}", f"{prefix}%s_{suffix}":
                kind = {"result": ctypes.c_double, "integer": integer}
                for step, taken in (3, x[::3]), (-2, x[126::-2]), (0, np.full(64, x[0])):
                    dot = call(pattern % "ddot", 64, x, step, y, 1, **kind)
                    self.assert_same_bits(dot, dot_by_definition(taken, y))
                    asum = call(pattern % "dasum", 64, x, step, **kind)
                    self.assert_same_bits(asum, sum_by_definition(abs(taken)) if step > 0 else 0.0)
                self.assertEqual(
                    call(pattern % "dnrm2", 2, np.array([3.0, 9, 4]) * 2.0**900, -2, **kind), 5 * 2.0**900
                )
                self.assertEqual(call(pattern % "ddot", -1, x, 1, y, 1, **kind), 0)

    def test_extended_dots_are_exact(self):
        x, y = np.float32([2**30, 1, -(2**30)]), np.float32([2**30, 3, 2**30])
        self.assertEqual(call("cblas_dsdot", 3, x, 1, y, 1, result=ctypes.c_double), 3)
        self.assertEqual(call("sdsdot_", 3, np.float32(0.5), x, 1, y, 1, result=ctypes.c_float), 3.5)

    def test_what_blas_does_not_read_or_write(self):
        nans, ones = np.full(4, np.nan), np.ones(4)
        odd = np.array([-0.0, -np.nan, 1, 2])
        for alpha, a, k, beta, before, after in [
            (1.0, ones, 2, 0.0, nans, 2 * ones),
            (0.0, nans, 2, 2.0, ones, 2 * ones),
            (1.0, nans, 0, 2.0, ones, 2 * ones),
            (-0.0, nans, 2, 1.0, odd, odd),
            (1.0, nans, 0, 1.0, odd, odd),
        ]:
            c = before.copy()
            call("dgemm_", b"n", b"t", 2, 2, k, alpha, a, 2, a, 2, beta, c, 2)
            self.assert_same_bits(c, after)
        call("dgemv_", b"N", 2, 0, 1.0, nans, 2, nans, 1, 0.0, ones, 1)
        self.assert_same_bits(ones, np.ones(4))

    def test_an_empty_operand_may_have_a_leading_dimension_of_zero(self):
        for arguments in [
            ("cblas_dgemm", ROW_MAJOR, PLAIN, TRANSPOSED, 1, 1, 0, 1.0, 0, 0, 0, 0),
            ("cblas_dgemm", COL_MAJOR, TRANSPOSED, PLAIN, 1, 1, 0, 1.0, 0, 0, 0, 0),
            ("cblas_dsyrk", ROW_MAJOR, LOWER, PLAIN, 1, 0, 1.0, 0, 0),
            ("dgemm_", b"T", b"r", 1, 1, 0, 1.0, 0, 0, 0, 0),
        ]:
            c = np.array([3.0])
            call(*arguments, 2.0, c, 1)
            self.assertEqual(c[0], 6, arguments)

    def test_syrk_leaves_the_other_triangle(self):
        a, old = RANDOM.standard_normal((260, 9)), RANDOM.standard_normal((260, 260))
        whole = old.copy()
        call("cblas_dgemm", ROW_MAJOR, PLAIN, TRANSPOSED, 260, 260, 9, 0.7, a, 9, a, 9, 1.3, whole, 260)
        for layout, triangle, transpose in (ROW_MAJOR, LOWER, PLAIN), (COL_MAJOR, UPPER, TRANSPOSED):
            c = old.copy()
            call("cblas_dsyrk", layout, triangle, transpose, 260, 9, 0.7, a, 9, 1.3, c, 260)
            self.assert_same_bits(c, np.where(np.tri(260, dtype=bool), whole, old))

    def test_an_output_may_lie_among_the_inputs_elements(self):
        a, memory = RANDOM.standard_normal((3, 5)), RANDOM.standard_normal(15)
        for x, y, x_step, y_step in (
            (memory[0:10:2], memory[1:7:2], 2, 2),
            (memory[0:10:2], memory[1:13:4], 2, 4),
        ):
            expected, before = a @ x.copy(), x.copy()
            call("cblas_dgemv", ROW_MAJOR, PLAIN, 3, 5, 1.0, a, 5, x, x_step, 0.0, y, y_step)
            self.assert_same_bits(y, expected)
            self.assert_same_bits(x, before)


class Reports(Case):
    # A misaligned array, which NumPy itself would copy first.
    MISALIGNED = """
import ctypes, numpy as np
x = np.frombuffer(b"x" + np.float64([1, 2, 3]).tobytes(), offset=1)
everything = ctypes.CDLL(None)
is_wheel = "scipy_openblas64" in open("/proc/self/maps").read()
dot = everything.scipy_cblas_ddot64_ if is_wheel else everything.cblas_ddot
dot.restype, dot.argtypes = ctypes.c_double, [ctypes.c_int64] * 5
print(dot(3, x.ctypes.data, 1, x.ctypes.data, 1), dot(2, x.ctypes.data, 1, x.ctypes.data, 1))
"""

    def test_what_it_cannot_take_goes_to_numpys_own_blas_with_one_warning(self):
        run = python(self.MISALIGNED)
        self.assertEqual(run.stdout, "14.0 5.0\n")
        self.assertRegex(
            run.stderr, r"\Arepro: warning: \w*cblas_ddot\w*: .*multiple of 8.*real library.*\n\Z"
        )

    def test_or_ends_the_program_in_strict_mode(self):
        run = python(self.MISALIGNED, REPRO_STRICT="1")
        self.assertEqual((run.stdout, run.returncode), ("", -6))
        self.assertRegex(run.stderr, "repro: error: .*multiple of 8.*REPRO_STRICT")

    def test_a_misspelt_mode_is_an_error(self):
        run = python("import ctypes; ctypes.CDLL(None).cblas_ddot(0, 0, 1, 0, 1)", REPRO_MODE="Exact")
        self.assertEqual(run.returncode, -6)
        self.assertIn('REPRO_MODE is "Exact" but must be ordered or exact', run.stderr)

    def test_the_real_library_reports_an_illegal_argument_in_its_own_way(self):
        # OpenBLAS's routines print and return, but its cblas_xerbla ends the process.
        code = """
import ctypes
try:
    ctypes.CDLL("libopenblas.so.0", ctypes.RTLD_GLOBAL)
except OSError:
    raise SystemExit(77)
ctypes.CDLL(None).cblas_dgemv(101, 111, 1, -1, 0, 1, 0, 1, 0, 1)
"""
        ours, stock = python(code), python(code, LD_PRELOAD="")
        if stock.returncode == 77:
            self.skipTest("it needs the system's OpenBLAS")
        self.assertEqual((ours.returncode, ours.stdout), (0, stock.stdout))
        self.assertIn("cblas_dgemv: argument 4 has an illegal value", ours.stderr)

    def test_an_illegal_argument_is_named_where_there_is_no_handler(self):
        run = python("import ctypes; ctypes.CDLL(None).cblas_dgemv(101, 111, 1, -1, 0, 1, 0, 1, 0, 1)")
        self.assertEqual(run.stderr, "repro: error: cblas_dgemv: argument 4 has an illegal value\n")


if __name__ == "__main__":
    unittest.main()
