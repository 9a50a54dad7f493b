"""Unchanged PyTorch, with the drop-in libraries preloaded, REPRO_STRICT=1 and REPRO_MODE=ordered.

The expected bits come from librepro_c.so on the CPU. It must lie beside them.
"""

import ctypes
import os
import struct
import unittest
from pathlib import Path

import torch
from torch.nn.functional import linear

REPRO = ctypes.CDLL(str(Path(os.environ["LD_PRELOAD"].split(":")[0]).with_name("librepro_c.so")))
CPU = ctypes.c_void_p()
assert REPRO.repro_context_create_cpu(None, ctypes.byref(CPU)) == 0
CODES = {torch.float16: 1, torch.bfloat16: 2, torch.float32: 3, torch.float64: 4}
HOPPER, AMPERE = 1, 2


def fields(tensor):
    return tensor.data_ptr(), CODES[tensor.dtype], *tensor.shape, *tensor.stride()


def our_linear(x, w, bias=None, tf32=False):
    arithmetic = 0
    if x.is_cuda and (x.element_size() == 2 or tf32):
        arithmetic = AMPERE if torch.cuda.get_device_capability()[0] == 8 else HOPPER
    x, w, bias = x.cpu(), w.cpu(), None if bias is None else bias.cpu()
    y = x.new_empty(len(x), len(w))
    last = (0,) * 4 if bias is None else fields(bias)
    args = struct.pack("19q2d7q", 224, *fields(x), *fields(w.T), *fields(y), 1, 0, 0, arithmetic, 0, *last)
    assert REPRO.repro_gemm(CPU, args) == 0
    return y


def our_dot(x, y):
    if not x.is_cuda:
        return our_linear(x[None], y[None])
    x, y = x.cpu(), y.cpu()
    out = x.new_empty(())
    assert REPRO.repro_dot(CPU, struct.pack("12q", 96, *fields(x), *fields(out), 0, *fields(y))) == 0
    return out


class Case(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(8)

    def assert_same_bits(self, actual, expected):
        self.assertTrue(
            torch.equal(actual.cpu().flatten().view(torch.uint8), expected.flatten().view(torch.uint8))
        )

    def check_products(self, device, dtype):
        x, w = (torch.randn(2, rows, 2048, device=device, dtype=dtype) for rows in (65, 96))
        bias = torch.randn(96, device=device, dtype=dtype)
        plain, biased = our_linear(x[0], w[0]), our_linear(x[0], w[0], bias)
        for rows in 1, 2, 17, 65:
            self.assert_same_bits(linear(x[0, :rows], w[0]), plain[:rows])
            self.assert_same_bits(linear(x[0, :rows], w[0], bias), biased[:rows])
        self.assert_same_bits(torch.bmm(x, w.mT), torch.stack([plain, our_linear(x[1], w[1])]))
        self.assert_same_bits(torch.mv(w[0], x[0, 0]), plain[0])
        self.assert_same_bits(torch.dot(x[0, 0], w[0, 0]), our_dot(x[0, 0], w[0, 0]))


class OnCpu(Case):
    @unittest.skipUnless(torch.backends.mkl.is_available(), "this build's BLAS is unknown")
    def test_products_have_our_bits(self):
        for dtype in torch.float32, torch.float64:
            with self.subTest(dtype):
                self.check_products("cpu", dtype)


@unittest.skipUnless(torch.cuda.is_available() or "gpu" in os.environ.get("REPRO_TEST_REQUIRE", ""), "no GPU")
class OnGpu(Case):
    def test_a_graph_may_be_the_first_use_of_a_stream(self):
        x, w, bias = (
            torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in ((8, 512), (64, 512), 64)
        )
        torch.cuda.current_blas_handle()  # cuBLAS itself cannot start during a capture.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y, z = linear(x, w, bias), torch.dot(x[0], w[0])
        x.normal_()
        graph.replay()
        self.assert_same_bits(y, our_linear(x, w, bias))
        self.assert_same_bits(z, our_dot(x[0], w[0]))

    def test_products_have_our_bits(self):
        for dtype in CODES:
            with self.subTest(dtype):
                self.check_products("cuda", dtype)

    def test_tf32_only_where_it_is_allowed(self):
        x, w, bias = (torch.randn(shape, device="cuda") for shape in ((33, 515), (64, 515), 64))
        self.addCleanup(torch.set_float32_matmul_precision, "highest")
        torch.set_float32_matmul_precision("high")
        self.assert_same_bits(linear(x, w), our_linear(x, w, tf32=True))
        self.assert_same_bits(linear(x, w, bias), our_linear(x, w, bias, tf32=True))

    def test_gradients_from_autograds_thread(self):
        x, w = (torch.randn(rows, 256, device="cuda", requires_grad=True) for rows in (40, 72))
        upstream = torch.randn(40, 72, device="cuda")
        linear(x, w).backward(upstream)
        self.assert_same_bits(x.grad, our_linear(upstream, w.detach().T))
        self.assert_same_bits(w.grad, our_linear(upstream.T, x.detach().T))

    def test_strict_mode_raises(self):
        x = torch.ones(4, 4, device="cuda", dtype=torch.complex64)
        with self.assertRaisesRegex(RuntimeError, "NOT_SUPPORTED"):
            x @ x


if __name__ == "__main__":
    unittest.main(verbosity=2)
