"""einsum, inner, tensordot and chains of matrices."""

import numpy as np
import pytest
import torch

from repro.torch import enabled
from support import assert_close, assert_same_bits, random, trap, wide

# Each takes a batch of rows of 200, a 200 x 200 matrix and a 3 x 200 one.
BY_ROWS = {
    "inner": lambda x, a, b: torch.inner(x, b[0]),
    "inner with one row": lambda x, a, b: torch.inner(x, b[:1]),
    "inner.out": lambda x, a, b: torch.inner(x, b[0], out=x.new_empty(0)),
    "tensordot": lambda x, a, b: torch.tensordot(x.view(-1, 10, 20), b[0].view(20, 10), ([1, 2], [1, 0])),
    "einsum of three": lambda x, a, b: torch.einsum("bi,ij,kj->bk", x, a, b),
    "einsum with the batch last": lambda x, a, b: torch.einsum("kj,ij,bi->bk", b, a, x),
    "multi_dot": lambda x, a, b: torch.linalg.multi_dot([x, a, b.T]),
    "multi_dot.out": lambda x, a, b: torch.linalg.multi_dot([x, a, b.T], out=x.new_empty(0)),
    "chain_matmul": lambda x, a, b: torch.chain_matmul(x, a, b.T),
}


@pytest.mark.parametrize("name", BY_ROWS)
@pytest.mark.filterwarnings("ignore:.*chain_matmul is deprecated")
def test_a_row_ignores_the_batch(name, device):
    function = BY_ROWS[name]
    x, a, b = (random(rows, 200, device=device) for rows in (64, 200, 3))

    def together_and_alone():
        return function(x, a, b), torch.cat([function(row, a, b) for row in x.split(1)])

    stock = together_and_alone()
    assert device == "cuda" or not torch.equal(*stock)
    with enabled(strict=True):
        together, alone = together_and_alone()
    assert_same_bits(alone, together)
    assert_close(together, stock[0])


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk", [(3, 4), (4, 5)]),
        ("ij, jk -> ki", [(3, 4), (4, 5)]),
        ("bhqd,bhkd->bqhk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk->...ik", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...,...i", [(3, 2, 4), (4, 3)]),
        ("aB,Ba->", [(3, 4), (4, 3)]),
        ("iij,jkk->ik", [(3, 3, 4), (4, 2, 2)]),
        ("iii,i->i", [(3, 3, 3), (3,)]),
        ("ij,kl->li", [(2, 3), (4, 5)]),
        ("ij,ij->i", [(3, 1), (3, 4)]),
        ("ij,jk->ik", [(3, 1), (1, 4)]),
        ("ij,jk->ik", [(3, 0), (0, 4)]),
        (",i->i", [(), (3,)]),
        (",->", [(), ()]),
        ("bn,anm,bm->ba", [(2, 5), (3, 5, 4), (2, 4)]),
        ("ij,kl,jk,->il", [(2, 3), (4, 5), (3, 4), ()]),
        ("i,i,i->", [(4,), (1,), (4,)]),
    ],
)
def test_einsum_matches_numpy_and_its_gradients_match_pytorchs(equation, shapes, device):
    operands = [random(*shape, dtype=torch.float64, device=device).requires_grad_() for shape in shapes]
    stock = torch.einsum(equation, *operands)
    upstream = torch.randn_like(stock)
    expected = torch.autograd.grad(stock, operands, upstream)
    with enabled(strict=True):
        result = torch.einsum(equation, *operands)
        assert_close(result, np.einsum(equation, *map(wide, operands)))
        for gradient, of_stock in zip(torch.autograd.grad(result, operands, upstream), expected, strict=True):
            assert_close(gradient, of_stock)
    assert result.is_contiguous() or not stock.is_contiguous() or len(shapes) > 2


def test_a_chain_out_of_order_makes_no_outer_product():
    a = torch.ones(1000, 1000)
    with enabled(strict=True):
        assert torch.einsum("ij,kl,jk->il", a, a[:, :200], a)[0, 0].item() == 1e6


def test_a_contraction_of_one_term_equals_it_padded_with_zeros(device):
    x, w = torch.tensor([[[-1.0, 0.0]], [[0.0, 0.0]]], device=device)
    with enabled(strict=True):
        assert_same_bits(torch.einsum("ik,jk", x[:, :1], w[:, :1]), torch.einsum("ik,jk", x, w))


def test_tensordot_takes_dot_or_mm_by_the_ranks(device):
    x, w = trap(device=device)
    with enabled(strict=True):
        assert torch.inner(x[None], w[None]).item() == torch.mm(x[None], w[:, None]).item() == 0
        assert torch.inner(x, w).item() == torch.dot(x, w).item() != 0


@pytest.mark.parametrize(
    "call",
    [
        lambda x: torch.einsum("ij,jk", x, x),
        lambda x: torch.einsum("ij,ji->", x, x),
        lambda x: torch.einsum("i,jk", x, x),
        lambda x: torch.einsum("ij,ij->ii", x, x),
        lambda x: torch.einsum("ij,ij->k", x, x),
        lambda x: torch.einsum("ii,jk", x[:1], x),
        lambda x: torch.einsum("i.j,ij", x, x),
        lambda x: torch.tensordot(x, x, ([0, 1], [1, 0])),
        lambda x: torch.tensordot(x, x, ([0, 0], [0, 0])),
        lambda x: torch.linalg.multi_dot([x, x, x]),
    ],
)
def test_what_pytorch_refuses_is_refused(call):
    with enabled(), pytest.raises(RuntimeError):
        call(random(2, 3))
