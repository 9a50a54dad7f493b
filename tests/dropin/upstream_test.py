"""Runs NumPy's and SciPy's own tests of BLAS, with librepro_blas.so preloaded.

By default it runs a quick part. With `--all` it adds the slower ones, and all of their linear algebra.
"""

import importlib.util
import os
import sys

QUICK = [
    "numpy._core.tests.test_multiarray::TestDot",
    "numpy._core.tests.test_multiarray::TestMatmul",
    "numpy._core.tests.test_multiarray::TestInner",
    "numpy._core.tests.test_multiarray::TestVdot",
    "scipy.linalg.tests.test_fblas",
    "scipy.linalg.tests.test_blas",
]
REST = [
    "numpy._core.tests.test_multiarray::TestMatmulOperator",
    "numpy._core.tests.test_multiarray::TestMethods::test_dot",
    "numpy._core.tests.test_einsum",
    "numpy.linalg",
    "scipy.linalg",
]


def main():
    for package in "pytest", "hypothesis", "numpy", "scipy":
        if importlib.util.find_spec(package) is None:
            print(f"Skipped: it needs {package}")
            return 0
    import pytest

    # They pass illegal arguments and overlapping arrays on purpose, which the real library must see.
    os.environ["REPRO_STRICT"] = "0"
    tests = QUICK + REST if "--all" in sys.argv else QUICK
    return pytest.main(
        ["-q", "-p", "no:cacheprovider", "-m", "not slow", "-k", "not huge", "--pyargs", *tests]
    )


if __name__ == "__main__":
    sys.exit(main())
