# tools/write_stub.py copies the docstrings from the extension.
# ruff: noqa: E501
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, Self, SupportsIndex, TypeAlias, TypeVar, final

import numpy as np

# A result is of its operands' kind, which the type system cannot follow: both are `Any`.

_T = TypeVar("_T")
_Axis: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None
_DType: TypeAlias = object
_Extents: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_Modes: TypeAlias = str | Iterable[str | SupportsIndex]

__version__: str

def evaluate(text: str, mapping: Any = None, /, *, out: Any = None, **operands: Any) -> Any:
    """Runs `text` on the operands that it names, fused into as few passes as it allows.

    Operands come from the keywords and then from `mapping`; unused ones are ignored. `out` is an
    array to write the result into, or a tuple of them.

    >>> a, b = np.arange(3), np.ones((2, 3))
    >>> ef.evaluate("s[j] = sum[i](2*a[j] + b[i,j])", a=a, b=b)
    array([ 2.,  6., 10.])
    """

def explain(text: str, mapping: Any = None, /, *, out: Any = None, **operands: Any) -> str:
    """Describes how `evaluate` would run these arguments: passes, loops, tiles, threads and bytes."""

def compile(text: str, args: Sequence[str] | None = None) -> Compiled:
    """Parses `text` once, into a function of its operands: the cheapest call there is.

    Operands go by keyword or by position, in alphabetical order unless `args` gives another.

    >>> ef.compile("2*a + b")(np.arange(3), 10)
    array([10, 12, 14])
    """

@final
class Compiled:
    __name__: str
    @property
    def text(self) -> str: ...
    @property
    def args(self) -> tuple[str, ...]: ...
    def __call__(self, /, *args: Any, out: Any = None, **operands: Any) -> Any: ...
    def explain(self, /, *args: Any, out: Any = None, **operands: Any) -> str: ...

def elementwise_trinary(
    alpha: Any,
    A: Any,
    mode_A: _Modes,
    beta: Any,
    B: Any,
    mode_B: _Modes,
    gamma: Any,
    C: Any,
    mode_C: _Modes,
    out: Any = None,
    *,
    op_A: str = "identity",
    op_B: str = "identity",
    op_C: str = "identity",
    op_AB: str = "add",
    op_ABC: str = "add",
    compute_dtype: _DType = None,
) -> Any:
    """`D[mode_C] = op_ABC(op_AB(alpha*op_A(A), beta*op_B(B)), gamma*op_C(C))`.

    Modes are a string, or a sequence of strings or integers. An operand that lacks a label is
    broadcast, and one whose scalar is 0 is not read. `D` has `C`'s dtype and shape; `out` may be `C`.

    >>> A, B, C = np.array([[1, 2], [3, 4]]), np.array([10, 20]), np.ones((2, 2), int)
    >>> ef.elementwise_trinary(1, A, "ji", 1, B, "j", 2, C, "ij", op_ABC="mul")
    array([[22, 46],
           [24, 48]])
    """

def elementwise_binary(
    alpha: Any,
    A: Any,
    mode_A: _Modes,
    gamma: Any,
    C: Any,
    mode_C: _Modes,
    out: Any = None,
    *,
    op_A: str = "identity",
    op_C: str = "identity",
    op_AC: str = "add",
    compute_dtype: _DType = None,
) -> Any:
    """`D[mode_C] = op_AC(alpha*op_A(A), gamma*op_C(C))`, as in `elementwise_trinary`.

    >>> ef.elementwise_binary(1, np.array([-3, 1]), "i", 2, np.ones(2), "i", op_A="abs", op_AC="max")
    array([3., 2.])
    """

def reduction(
    alpha: Any,
    A: Any,
    mode_A: _Modes,
    beta: Any,
    C: _T,
    mode_C: _Modes,
    *,
    op_A: str = "identity",
    op_C: str = "identity",
    op_reduce: str = "add",
    compute_dtype: _DType = None,
) -> Any:
    """`C = alpha * op_reduce(op_A(A)) + beta * op_C(C)`, over the labels that `C` lacks. Returns `C`.

    >>> ef.reduction(1, np.array([[1, 5], [3, 2]]), "ij", 0, np.empty(2), "i", op_reduce="max")
    array([5., 3.])
    """

def contraction(
    alpha: Any,
    A: Any,
    mode_A: _Modes,
    B: Any,
    mode_B: _Modes,
    beta: Any,
    C: _T,
    mode_C: _Modes,
    *,
    op_A: str = "identity",
    op_B: str = "identity",
    op_C: str = "identity",
    compute_dtype: _DType = None,
) -> Any:
    """`C = alpha * sum(op_A(A) * op_B(B)) + beta * op_C(C)`, over the labels that `C` lacks.
    Returns `C`.

    >>> ef.contraction(2, np.eye(2), "ij", np.array([3, 4]), "j", 1, np.ones(2), "i")
    array([7., 9.])
    """

def permute(A: Any, mode_A: _Modes, mode_out: _Modes, out: Any = None, dtype: _DType = None) -> Any:
    """A C-contiguous copy of `A` with its axes in the order `mode_out`, cast to `dtype`.

    >>> ef.permute(np.zeros((2, 3, 4)), "hwc", "chw").shape
    (4, 2, 3)
    """

def pairwise(op: str, x: Any, y: Any, *params: Any, out: Any = None, dtype: _DType = None) -> Any:
    """Applies the two-operand op named `op`, with broadcasting. `params` are its parameters.

    >>> ef.pairwise("axpy", np.arange(3), 1, 10)
    array([ 1, 11, 21])
    """

def assign(dst: _T, src: Any) -> Any:
    """`dst[...] = src`, with broadcasting and any cast. Returns `dst`.

    >>> ef.assign(np.empty(3, np.uint8), [-1.0, 2.5, 300.0])
    array([  0,   2, 255], dtype=uint8)
    """

def add_assign(dst: _T, src: Any) -> Any:
    """`dst += src`. An axis of extent 1 broadcasts in `src`, and is summed over in `dst`.
    Returns `dst`.

    >>> ef.add_assign(np.zeros(2), np.array([[1, 2], [3, 4]]))
    array([4., 6.])
    """

def add_product(alpha: Any, a: Any, b: Any, beta: Any, c: _T) -> Any:
    """`c = alpha*a*b + beta*c`. An axis of extent 1 broadcasts in `a` and `b`, and is summed over in
    `c`. Returns `c`.

    >>> ef.add_product(1, np.array([1, 2]), np.array([3, 4]), 0, np.empty(1))
    array([11.])
    """

def einsum(
    *operands: Any,
    out: Any = None,
    dtype: _DType = None,
    order: str | None = None,
    casting: str | None = None,
    optimize: object = True,
) -> Any:
    """Einstein summation in NumPy's notation. The interleaved form takes any hashable labels.

    The order of the products is always chosen, so `optimize` has no effect. `order` and `casting`
    are as in NumPy, except that by default `dtype` and `out` may be any of the same kind.

    >>> ef.einsum("ij,j->i", np.eye(2), np.array([3.0, 4.0]))
    array([3., 4.])
    """

def matmul(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """The matrix product `x1 @ x2`, broadcast over leading axes.

    >>> ef.matmul(np.ones((5, 2, 3)), np.ones((3, 4))).shape
    (5, 2, 4)
    """

def dot(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """NumPy's `dot`: a sum over the last axis of `x1`, and the second to last or only axis of `x2`.

    >>> ef.dot(np.array([[1, 2], [3, 4]]), np.array([1, 10]))
    array([21, 43])
    """

def vecdot(x1: Any, x2: Any, /, *, axis: int = -1, out: Any = None, dtype: _DType = None) -> Any:
    """The sum of `conj(x1) * x2` along `axis`.

    >>> ef.vecdot(np.array([[1j, 2]]), np.array([1j, 3]))
    array([7.+0.j])
    """

def tensordot(
    x1: Any,
    x2: Any,
    /,
    axes: int | Sequence[_Extents] = 2,
    *,
    out: Any = None,
    dtype: _DType = None,
) -> Any:
    """A sum of products over the last `axes` axes of `x1` and the first of `x2`, or over the axes
    that a pair of sequences names.

    >>> ef.tensordot(np.ones((2, 3, 4)), np.ones((4, 5, 2)), axes=([0, 2], [2, 0])).shape
    (3, 5)
    """

@final
class Elementwise:
    __name__: str
    aliases: list[str]
    operands: list[str]
    parameters: list[str]
    summary: str
    def __call__(
        self, /, *args: Any, out: Any = None, dtype: _DType = None, **parameters: Any
    ) -> Any: ...

@final
class Reduction:
    __name__: str
    summary: str
    takes_ddof: bool
    def __call__(self, x: Any, /, axis: _Axis = None, **options: Any) -> Any: ...

class _Reduce(Protocol):
    def __call__(self, axis: _Axis = None, **options: Any) -> Tensor: ...

@final
class Tensor:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def device(self) -> str: ...
    @property
    def T(self) -> Tensor: ...
    @property
    def mT(self) -> Tensor: ...
    def astype(self, dtype: _DType, /, *, copy: bool = True) -> Tensor: ...
    def broadcast_to(self, *shape: _Extents) -> Tensor: ...
    def clip(self, min: Any = None, max: Any = None, *, out: Any = None) -> Tensor: ...
    def conj(self) -> Tensor: ...
    def copy(self) -> Tensor: ...
    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor: ...
    def flip(self, axis: _Axis = None) -> Tensor: ...
    def item(self) -> Any: ...
    def numpy(self) -> np.ndarray: ...
    def reshape(self, *shape: _Extents, copy: bool | None = None) -> Tensor: ...
    def round(self, decimals: int = 0, *, out: Any = None) -> Tensor: ...
    def squeeze(self, axis: _Axis = None) -> Tensor: ...
    def swapaxes(self, axis1: int, axis2: int) -> Tensor: ...
    def to_device(self, device: Any, /, *, stream: None = None) -> Tensor: ...
    def tolist(self) -> Any: ...
    def transpose(self, *axes: _Axis) -> Tensor: ...
    def unsqueeze(self, axis: int) -> Tensor: ...
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray: ...
    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any: ...
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __getitem__(self, key: Any, /) -> Tensor: ...
    def __setitem__(self, key: Any, value: Any, /) -> None: ...
    def __add__(self, other: Any, /) -> Tensor: ...
    def __radd__(self, other: Any, /) -> Tensor: ...
    def __iadd__(self, other: Any, /) -> Self: ...
    def __sub__(self, other: Any, /) -> Tensor: ...
    def __rsub__(self, other: Any, /) -> Tensor: ...
    def __isub__(self, other: Any, /) -> Self: ...
    def __mul__(self, other: Any, /) -> Tensor: ...
    def __rmul__(self, other: Any, /) -> Tensor: ...
    def __imul__(self, other: Any, /) -> Self: ...
    def __truediv__(self, other: Any, /) -> Tensor: ...
    def __rtruediv__(self, other: Any, /) -> Tensor: ...
    def __itruediv__(self, other: Any, /) -> Self: ...
    def __floordiv__(self, other: Any, /) -> Tensor: ...
    def __rfloordiv__(self, other: Any, /) -> Tensor: ...
    def __ifloordiv__(self, other: Any, /) -> Self: ...
    def __mod__(self, other: Any, /) -> Tensor: ...
    def __rmod__(self, other: Any, /) -> Tensor: ...
    def __imod__(self, other: Any, /) -> Self: ...
    def __divmod__(self, other: Any, /) -> tuple[Tensor, Tensor]: ...
    def __rdivmod__(self, other: Any, /) -> tuple[Tensor, Tensor]: ...
    def __pow__(self, other: Any, /) -> Tensor: ...
    def __rpow__(self, other: Any, /) -> Tensor: ...
    def __ipow__(self, other: Any, /) -> Self: ...
    def __and__(self, other: Any, /) -> Tensor: ...
    def __rand__(self, other: Any, /) -> Tensor: ...
    def __iand__(self, other: Any, /) -> Self: ...
    def __or__(self, other: Any, /) -> Tensor: ...
    def __ror__(self, other: Any, /) -> Tensor: ...
    def __ior__(self, other: Any, /) -> Self: ...
    def __xor__(self, other: Any, /) -> Tensor: ...
    def __rxor__(self, other: Any, /) -> Tensor: ...
    def __ixor__(self, other: Any, /) -> Self: ...
    def __lshift__(self, other: Any, /) -> Tensor: ...
    def __rlshift__(self, other: Any, /) -> Tensor: ...
    def __ilshift__(self, other: Any, /) -> Self: ...
    def __rshift__(self, other: Any, /) -> Tensor: ...
    def __rrshift__(self, other: Any, /) -> Tensor: ...
    def __irshift__(self, other: Any, /) -> Self: ...
    def __matmul__(self, other: Any, /) -> Tensor: ...
    def __rmatmul__(self, other: Any, /) -> Tensor: ...
    def __imatmul__(self, other: Any, /) -> Self: ...
    def __lt__(self, other: Any, /) -> Tensor: ...
    def __le__(self, other: Any, /) -> Tensor: ...
    def __gt__(self, other: Any, /) -> Tensor: ...
    def __ge__(self, other: Any, /) -> Tensor: ...
    def __eq__(self, other: Any, /) -> Tensor: ...  # type: ignore[override]
    def __ne__(self, other: Any, /) -> Tensor: ...  # type: ignore[override]
    def __neg__(self) -> Tensor: ...
    def __pos__(self) -> Tensor: ...
    def __invert__(self) -> Tensor: ...
    def __abs__(self) -> Tensor: ...
    def __bool__(self) -> bool: ...
    def __int__(self) -> int: ...
    def __index__(self) -> int: ...
    def __float__(self) -> float: ...
    def __complex__(self) -> complex: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Tensor]: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    all: _Reduce
    any: _Reduce
    argmax: _Reduce
    argmin: _Reduce
    max: _Reduce
    mean: _Reduce
    min: _Reduce
    prod: _Reduce
    std: _Reduce
    sum: _Reduce
    var: _Reduce

def get_num_threads() -> int:
    """The most threads that a call uses.

    The default is `EINFUSE_NUM_THREADS`, or else the CPUs that the process may use, up to
    `OMP_NUM_THREADS`.
    """

def set_num_threads(n: int) -> None:
    """Sets the most threads that a call uses. Results do not depend on it."""

def release_memory() -> None:
    """Returns the memory of freed results, which is kept for reuse, to the system."""

def set_cache_limit(nbytes: int) -> None:
    """Bounds the bytes of freed results that are kept for reuse. The default is 1 GiB; 0 keeps none."""

# For the package's own modules.
def after_fork() -> None: ...
def add_cuda_library_folder(folder: str) -> None: ...
def as_tensor(x: Any) -> Tensor: ...
def elementwise_functions() -> list[Elementwise]: ...
def empty_tensor(shape: _Extents, dtype: _DType, device: Any) -> Tensor: ...
def gather(paired: bool, x: Any, indices: Any, axis: int | None, out: Any) -> Any: ...
def join(stacked: bool, arrays: Iterable[Any], axis: int | None, out: Any) -> Any: ...
def scan(
    multiplies: bool, x: Any, axis: int | None, dtype: _DType, include_initial: bool, out: Any
) -> Any: ...
def engine_names() -> list[str]: ...
def devices() -> list[str]:
    """The devices that operands may be on: `"cpu"`, then `"cuda:0"` and so on if there is a driver."""

def import_dlpack(producer: Any, writable: bool) -> Tensor: ...
def on_one_thread(function: Callable[[], _T]) -> _T: ...
def run_kernel(kernel: bytes, extents: list[int], chunks: list[Any], explain: bool) -> Any: ...
def reduction_functions() -> list[Reduction]: ...
def watch_engine(getter: Callable[[], int]) -> None: ...

@final
class Deferred:
    def __getattr__(self, name: str) -> Any: ...

class Tracer:
    def __new__(cls, small: int = ..., light: int = 0) -> Self: ...
    def _trace(self, args: Any, keywords: Any) -> list[str]: ...

def assign_to(target: Deferred, value: Any) -> bool: ...
def dispatch(
    function: Callable[..., Any], key: Any, args: Any, keywords: Any, writes: bool
) -> Any: ...
def expose(deferred: Deferred) -> Any: ...
def fall_back(function: Callable[..., Any], args: Any, keywords: Any, writes: bool) -> Any: ...
def laid_out(order: list[int], function: Callable[[], Any]) -> Any: ...
def library_of(args: Any, keywords: Any) -> str | None: ...
def on_layouts(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any: ...
