"""Tensor subclasses. DTensors on several ranks are in test_distributed.py."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._pytree import tree_map_only

from repro.torch import enabled
from support import assert_close, assert_same_bits, random

FUNCTIONS = {
    "rms_norm": lambda x: F.rms_norm(x, [64], x[0, 0, 0]),
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
    "masked attention": lambda x: F.scaled_dot_product_attention(x, x, x, x[..., :5] > -1),
    "linear": lambda x: F.linear(x, x[0, 0], x[0, 0, :, 0]),
    "einsum": lambda x: torch.einsum("bhqd,bhkd->bhqk", x, x),
    "layer_norm and softmax": lambda x: F.layer_norm(x, [64]).softmax(-1) * 0.3,
}


class Tagged(torch.Tensor):
    pass


class OnlyAten(torch.Tensor):
    """Like the subclasses that keep a table of the operators they know."""

    @staticmethod
    def __new__(cls, inner):
        wrapper = cls._make_wrapper_subclass(cls, inner.shape, inner.stride(), dtype=inner.dtype)
        wrapper.inner = inner
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        if operator.namespace != "aten":
            return NotImplemented
        args, kwargs = tree_map_only(cls, lambda x: x.inner, (args, kwargs or {}))
        return tree_map_only(torch.Tensor, cls, operator(*args, **kwargs))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_subclass_gets_the_plain_tensors_bits(name):
    function, x = FUNCTIONS[name], random(3, 2, 5, 64)
    with enabled(strict=True):
        expected = function(x)
        tagged, pair = function(x.as_subclass(Tagged)), function(TwoTensor(x, x.clone()))
    assert type(tagged) is Tagged
    for result in (tagged.as_subclass(torch.Tensor), pair.a, pair.b):
        assert_same_bits(result, expected)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_subclass_that_knows_only_pytorchs_operators_ignores_the_batch(name):
    function, x = FUNCTIONS[name], random(3, 2, 5, 64)
    stock = function(x)
    with enabled(strict=True):
        whole = function(OnlyAten(x)).inner
        assert_close(whole, stock)
        assert_same_bits(function(OnlyAten(x[:1])).inner, whole[:1])
