"""NumPy's functions and methods in terms of the engine's.

Each takes NumPy's arguments. One that it does not know, or a case in which the engine would answer
otherwise, raises `TypeError` before anything is written, and the call falls back.

What a function does may depend on the layouts of its arrays, but not on their elements: the tracer
remembers it for the next call that is alike.
"""

from . import along as along, products as products, reductions as reductions, views as views
from .elementwise import special as special
from .registry import TABLE as TABLE, require as require

METHODS = [key for key in TABLE if isinstance(key, str)]
