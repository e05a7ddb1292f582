"""Under `fuse`, PyTorch's tensors keep PyTorch's answers."""

import itertools
import operator
import warnings

import fuse_programs
import numpy as np
import pytest
from fuse_programs import traced
from test_fuse import batches

import einfuse as ef
from einfuse._fuse import torch_table

torch = pytest.importorskip("torch")
F = torch.nn.functional

VALUES = [[0.0, -0.0, 1.5, -2.0], [3.0, float("inf"), float("nan"), 0.25], [7.0, -1.0, 1.0, 2.0]]
DTYPES = [torch.float32, torch.float64, torch.float16, torch.int32, torch.int64, torch.bool]
NUMBERS = [2, -1, 0.5, True, 2**40, 1e39, 1j]


def tensors():
    for dtype in DTYPES:
        x = torch.tensor(VALUES)
        x = (x if dtype.is_floating_point else x.nan_to_num(5, 6)).to(dtype)
        yield x
        if dtype in (torch.float32, torch.float64):
            yield from (x.t().contiguous().t(), x[2].clone(), x[2, 0].clone())


def outcome(function, args):
    args = [x.clone() if isinstance(x, torch.Tensor) else x for x in args]
    try:
        return function(*args), args[0]
    except (RuntimeError, TypeError, IndexError, ValueError) as error:
        return type(error)


def assert_agrees(function, *args):
    got, want = outcome(traced(function), args), outcome(function, args)
    if isinstance(want, type) or isinstance(got, type):
        assert got is want, args
    else:
        torch.testing.assert_close(got, want, equal_nan=True, msg=lambda text: f"{args}: {text}")
        assert [x.is_contiguous() for x in got[:1]] == [x.is_contiguous() for x in want[:1]]


def name_of(function):
    return function.__name__


BINARY = "add sub mul div pow maximum minimum lt ge eq ne clamp"
OPERATORS = "add sub mul truediv pow lt eq and_ or_ iadd isub imul itruediv"


@pytest.mark.parametrize(
    "function",
    [
        *(getattr(torch, name) for name in BINARY.split()),
        *(getattr(operator, name) for name in OPERATORS.split()),
        lambda x, y: torch.where(torch.tensor([True, False] * 2), x, y),
    ],
    ids=name_of,
)
def test_ops_on_two_operands(function):
    for x, y in itertools.product(tensors(), [*tensors(), *NUMBERS]):
        assert_agrees(function, x, y)
        if not isinstance(y, torch.Tensor):
            assert_agrees(function, y, x)


UNARY = sorted(set(torch_table._ON_TENSORS.split()) - {"maximum", "minimum"})


@pytest.mark.parametrize(
    "function",
    [
        *(getattr(torch, name) for name in UNARY),
        *(F.relu, F.silu, operator.invert, operator.neg),
        # Of infinity, PyTorch gives NaN in `float32` only.
        lambda x: F.gelu(x.clamp(max=9)),
        lambda x: F.gelu(x, approximate="tanh"),
        lambda x: F.relu(x, inplace=True),
        lambda x: x.clamp(max=1) + x.clamp(2, 1),
        lambda x: (x * 2).reshape(-1).unsqueeze(0).expand(2, -1) + 1,
        lambda x: (x * 2).view(-1, 2).t() + 1,
    ],
    ids=name_of,
)
def test_ops_on_one_operand(function):
    for x in tensors():
        assert_agrees(function, x)


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@pytest.mark.parametrize("name", ["sum", "mean", "amax", "amin", "var", "std", "softmax"])
def test_reductions(name):
    options = [{}, {"keepdim": True}, {"unbiased": False}, {"correction": 2}]
    for x, dim, named in itertools.product(tensors(), [None, 0, -1, (0, 1), (), True, 2], options):
        assert_agrees(lambda x, dim=dim, named=named: getattr(x, name)(dim, **named), x)


def test_random_programs():
    for seed in range(100):
        fuse_programs.check(seed, "torch")


def test_a_layer_is_one_batch():
    def layer(x, g):
        y = (x - x.mean(-1, keepdim=True)) / torch.sqrt(x.var(-1, keepdim=True) + 1e-5) * g
        y += x.size(0) * (x > 0.5).numel()
        return F.softmax(F.gelu(y) * (x > 0.5), dim=-1) if x.device.type == "cpu" else None

    x, g = torch.rand(9, 9), torch.rand(9)
    assert batches(layer, x, g) == 1
    torch.testing.assert_close(ef.fuse(layer)(x, g), layer(x, g))


def test_views_writes_fallbacks_and_gradients():
    def fusable(x):
        return (torch.tanh(x * 0.5 + 1) / (1 + (-x).exp())).sum(dim=1, keepdim=True) - x

    def other(x, n):
        y = x * 2
        view = y.t()
        y += 1
        x.mul_(2)
        y[0] = 3
        return (
            n * 0.5,
            n / 2,
            (x + 1).var(),
            x + n,
            view,
            (x * 2).sort().values + 1,
            torch.ones(9) * y,
        )

    x, n = torch.rand(9, 9), torch.arange(9)
    assert batches(fusable, x) == 1
    torch.testing.assert_close(ef.fuse(fusable)(x), fusable(x))
    torch.testing.assert_close(ef.fuse(other)(x.clone(), n), other(x.clone(), n))
    weight = torch.ones(9, requires_grad=True)
    ef.fuse(lambda x, w: ((x + 1) * w).sum())(x, weight).backward()
    torch.testing.assert_close(weight.grad, (x + 1).sum(0))


def test_a_write_through_a_parameter_that_shares_the_argument():
    weights = torch.nn.Parameter(torch.ones(1000))

    @ef.fuse
    def f(x):
        before = x * 2
        weights.data.zero_()
        return before

    assert f(weights.detach()).eq(2).all()


def test_a_numpy_scalar_on_the_left_of_an_operator_leaves_the_dtype_to_pytorch():
    def f(x):
        scale, count = np.sqrt(4), np.int64(3)
        return scale * x, count - x.to(torch.int16), scale < x, scale**x, np.multiply(scale, x)

    x = torch.arange(100.0)
    with warnings.catch_warnings(action="ignore"):
        for got, want in zip(ef.fuse(f)(x), f(x), strict=True):
            assert got.dtype == want.dtype and torch.equal(got, want)
