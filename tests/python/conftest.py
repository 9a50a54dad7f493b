import pytest
import torch

import repro.torch

pytest.register_assert_rewrite("support")
from support import missing, required  # noqa: E402


def pytest_configure():
    required()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        missing("gpu", "there is no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(1)


@pytest.fixture
def allow_tf32():
    """A function that turns PyTorch's tf32 on until the test ends."""
    yield lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    torch.backends.cuda.matmul.allow_tf32 = False


@pytest.fixture(scope="module")
def routed():
    """Strict, so that a test cannot pass on PyTorch's own kernels."""
    with repro.torch.enabled(strict=True):
        yield
