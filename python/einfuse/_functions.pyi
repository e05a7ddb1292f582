# Written by tools/write_stub.py.
# fmt: off
# ruff: noqa: E501
import builtins
from typing import Any

import numpy as np

from ._einfuse import _Axis, _DType

def abs_max(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the operand of larger magnitude; `y` on a tie; NaN spreads"""
def abs_min(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the operand of smaller magnitude; `y` on a tie; NaN spreads"""
def absolute(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the magnitude"""
def add(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x + y`"""
def all(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False, where: Any = None) -> Any:
    """whether no element is zero"""
def angle(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the argument, in radians"""
def any(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False, where: Any = None) -> Any:
    """whether some element is not zero"""
def arccos(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the inverse cosine"""
def arccosh(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the inverse of `cosh`"""
def arcsin(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the inverse sine"""
def arcsinh(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the inverse of `sinh`"""
def arctan(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the inverse tangent"""
def arctan2(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the angle of the point with ordinate `x`, abscissa `y`"""
def arctanh(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the inverse of `tanh`"""
def argmax(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False) -> Any:
    """the position of the first NaN or greatest element"""
def argmin(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False) -> Any:
    """the position of the first NaN or least element"""
def axpy(x1: Any, x2: Any, /, alpha: Any = None, *, out: Any = None, dtype: _DType = None) -> Any:
    """`alpha * x + y`"""
def bitwise_and(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x & y`"""
def bitwise_or(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the bits set in either"""
def bitwise_xor(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x ^ y`"""
def cbrt(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the cube root"""
def ceil(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x` rounded up"""
def clip(x: Any, /, min: Any = None, max: Any = None, *, out: Any = None, dtype: _DType = None) -> Any:
    """`minimum(maximum(x, min), max)`"""
def conjugate(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the complex conjugate"""
def copysign(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x` with the sign of `y`"""
def cos(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the cosine"""
def cosh(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the hyperbolic cosine"""
def count_nonzero(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False) -> Any:
    """how many elements are not zero"""
def deg2rad(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x * (pi / 180)`"""
def divide(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x / y`"""
def divide_no_nan(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """0 where `y` is 0, else `x / y`"""
def equal(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x == y`"""
def erf(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the error function"""
def erfc(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`1 - erf(x)`, accurate for large `x`"""
def exp(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`e**x`"""
def exp2(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`2**x`"""
def expm1(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`exp(x) - 1`, accurate near 0"""
def fabs(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the magnitude, as a float"""
def float_power(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x**y` in `float64` or `complex128`"""
def floor(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x` rounded down"""
def floor_divide(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x // y`: the quotient, rounded down"""
def fmax(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the greater, ignoring NaN"""
def fmin(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the lesser, ignoring NaN"""
def fmod(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the remainder with the sign of `x`, as in C"""
def gammainc(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the regularised lower incomplete gamma function"""
def gammaincc(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`1 - gammainc(x, y)`, accurate where it is small"""
def greater(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x > y`"""
def greater_equal(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x >= y`"""
def heaviside(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """0 where `x < 0`, 1 where `x > 0`, `y` at 0"""
def hypot(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`sqrt(x*x + y*y)` without overflow"""
def identity(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x`"""
def imag(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the imaginary part"""
def invert(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`~x`"""
def isclose(x1: Any, x2: Any, /, rtol: Any = None, atol: Any = None, equal_nan: Any = None, *, out: Any = None, dtype: _DType = None) -> Any:
    """`abs(x - y) <= atol + rtol * abs(y)`"""
def isfinite(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """whether `x` is neither NaN nor infinite"""
def isinf(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """whether `x` is infinite"""
def isnan(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """whether `x` is NaN"""
def isneginf(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """whether `x` is -inf"""
def isposinf(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """whether `x` is +inf"""
def left_shift(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x << y`"""
def less(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x < y`"""
def less_equal(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x <= y`"""
def log(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the natural logarithm"""
def log10(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the logarithm to base 10"""
def log1p(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`log(1 + x)`, accurate near 0"""
def log2(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the logarithm to base 2"""
def log_poisson_loss(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`exp(y) - x * y`"""
def log_poisson_loss_full(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`log_poisson_loss`, plus `x * log(x) - x + log(2 * pi * x) / 2` where `x > 1`"""
def logaddexp(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`log(exp(x) + exp(y))` without overflow"""
def logaddexp2(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`log2(2**x + 2**y)` without overflow"""
def logical_and(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x and y`"""
def logical_not(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`not x`"""
def logical_or(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x or y`"""
def logical_xor(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """whether exactly one is true"""
def logsumexp(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False) -> Any:
    """`log(sum(exp(x)))` without overflow"""
def max(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False, initial: Any = None, where: Any = None) -> Any:
    """the greatest element; NaN spreads"""
def maximum(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the greater; NaN spreads"""
def mean(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False, where: Any = None) -> Any:
    """the arithmetic mean"""
def min(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False, initial: Any = None, where: Any = None) -> Any:
    """the least element; NaN spreads"""
def minimum(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the lesser; NaN spreads"""
def mish(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x * tanh(softplus(x))`"""
def multiply(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x * y`"""
def nan_to_num(x: Any, /, nan: Any = None, posinf: Any = None, neginf: Any = None, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x` with NaN and infinities made finite"""
def nanargmax(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False) -> Any:
    """`argmax`, ignoring NaN; -1 if all are NaN"""
def nanargmin(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False) -> Any:
    """`argmin`, ignoring NaN; -1 if all are NaN"""
def nanmax(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False, initial: Any = None, where: Any = None) -> Any:
    """`max`, ignoring NaN"""
def nanmean(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False) -> Any:
    """`mean`, ignoring NaN"""
def nanmin(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False, initial: Any = None, where: Any = None) -> Any:
    """`min`, ignoring NaN"""
def nanprod(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False, initial: Any = None, where: Any = None) -> Any:
    """`prod`, ignoring NaN"""
def nanstd(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False, correction: Any = None, ddof: Any = None) -> Any:
    """`std`, ignoring NaN"""
def nansum(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False, initial: Any = None, where: Any = None) -> Any:
    """`sum`, ignoring NaN"""
def nanvar(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False, correction: Any = None, ddof: Any = None) -> Any:
    """`var`, ignoring NaN"""
def negative(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`-x`"""
def nextafter(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the float next to `x` toward `y`"""
def not_equal(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x != y`"""
def positive(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`+x`"""
def pow_derivative(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`y * x**(y - 1)`"""
def power(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x**y`"""
def prod(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False, initial: Any = None, where: Any = None) -> Any:
    """the product"""
def rad2deg(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x * (180 / pi)`"""
def real(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the real part"""
def reciprocal(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`1 / x`, truncated for integers"""
def relative_error(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`abs(x - y) / (abs(x) + abs(y))`, and 0 where both are 0"""
def relative_error_exceeds(x1: Any, x2: Any, /, rtol: Any = None, atol: Any = None, *, out: Any = None, dtype: _DType = None) -> Any:
    """`relative_error(x, y) > rtol and abs(x - y) >= atol`"""
def relu(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`maximum(x, 0)`"""
def remainder(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x % y`, with the sign of `y`"""
def replace_nan(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`y` where `x` is NaN, else `x`"""
def reverse_divide(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`y / x`"""
def reverse_mod(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`y % x`"""
def reverse_subtract(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`y - x`"""
def right_shift(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x >> y`"""
def rint(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the nearest whole float, ties to even"""
def rotate_left(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x` shifted left by `y`, cyclically"""
def rotate_right(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x` shifted right by `y`, cyclically"""
def round(x: Any, /, decimals: Any = None, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x` rounded to `decimals` places, ties to even"""
def rsqrt(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`1 / sqrt(x)`"""
def second(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`y`"""
def sigmoid(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`1 / (1 + exp(-x))`"""
def sign(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x / abs(x)`, and 0 for 0"""
def signbit(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """whether the sign bit is set"""
def sin(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the sine"""
def sinh(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the hyperbolic sine"""
def softplus(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`log(1 + exp(x))`"""
def softsign(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x / (1 + abs(x))`"""
def sqrt(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the square root"""
def square(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x * x`"""
def squared_difference(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`(x - y)**2`"""
def std(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False, correction: Any = None, ddof: Any = None) -> Any:
    """the standard deviation"""
def subtract(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x - y`"""
def sum(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False, initial: Any = None, where: Any = None) -> Any:
    """the sum"""
def swish(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x * sigmoid(x)`"""
def tan(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the tangent"""
def tanh(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the hyperbolic tangent"""
def trunc(x: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x` rounded toward zero"""
def trunc_divide(x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """the quotient, rounded toward zero"""
def var(x: Any, /, axis: _Axis = None, *, dtype: _DType = None, out: Any = None, keepdims: builtins.bool = False, correction: Any = None, ddof: Any = None) -> Any:
    """the variance"""
def where(condition: Any, x1: Any, x2: Any, /, *, out: Any = None, dtype: _DType = None) -> Any:
    """`x` where `condition` is true, else `y`"""
abs = absolute
acos = arccos
acosh = arccosh
around = round
asin = arcsin
asinh = arcsinh
atan = arctan
atan2 = arctan2
atanh = arctanh
bitwise_invert = invert
bitwise_left_shift = left_shift
bitwise_not = invert
bitwise_right_shift = right_shift
bool = np.bool
complex128 = np.complex128
complex64 = np.complex64
conj = conjugate
copy = identity
degrees = rad2deg
div = divide
eq = equal
expit = sigmoid
fix = trunc
float16 = np.float16
float32 = np.float32
float64 = np.float64
ge = greater_equal
gt = greater
int16 = np.int16
int32 = np.int32
int64 = np.int64
int8 = np.int8
le = less_equal
lt = less
mod = remainder
mul = multiply
ne = not_equal
neg = negative
pos = positive
pow = power
radians = deg2rad
rcp = reciprocal
silu = swish
soft_plus = softplus
soft_sign = softsign
sub = subtract
true_divide = divide
uint16 = np.uint16
uint32 = np.uint32
uint64 = np.uint64
uint8 = np.uint8
