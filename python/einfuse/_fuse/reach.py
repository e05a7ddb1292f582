"""What the search for a function's other names (`fuse/reach`) asks of Python."""

import dis
import functools
import math
import sys
from collections import deque as deque
from collections.abc import Iterator
from gc import get_referents as get_referents
from pathlib import PurePath
from sys import modules as modules
from types import CellType, CodeType, FunctionType, MemberDescriptorType
from typing import Any, NamedTuple

import numpy as np

from .. import _einfuse
from .._tables import FUNCTIONS

Names = tuple[str, ...]

function, cell, partial = FunctionType, CellType, functools.partial
#: The addresses of objects that are known to lead to no array, which this keeps alive.
_INERT = [np, math, *FUNCTIONS.values(), *filter(callable, vars(_einfuse).values())]
_INERT += [it for it in vars(np).values() if type(it) in (np.ufunc, type(np.sum))]
inert = set(map(id, _INERT))

#: With these, code can reach any object.
_ESCAPES = {"_getframe", "currentframe", "f_back", "f_locals", "f_globals", "get_objects"}
_ESCAPES |= {"get_referrers", "ctypes", "cffi", "py_object", "from_address", "memmove", "memset"}
_ANY_GLOBAL = {"globals", "eval", "exec", "__globals__"}
_ANY_ATTRIBUTE = {"getattr", "vars", "__dict__", "attrgetter", "methodcaller", *_ANY_GLOBAL}
_NEVER_PROGRAMS = {"einfuse", "numpy", "scipy", "torch", "cupy", *sys.stdlib_module_names}
#: Bases that use none of the attributes of their subclasses, or no array among them.
_PASSIVE = {"abc", "typing", "logging"}
#: The packages that have a fused function.
_programs = {"__main__"}


def add_program(module: object) -> None:
    """Notes that `module` has a fused function, so that every search enters its package."""
    if is_library(module, False) and str(module).partition(".")[0] not in _NEVER_PROGRAMS:
        _programs.add(str(module).partition(".")[0])
        for cached in (is_library, classes_of):
            cached.cache_clear()


@functools.lru_cache(maxsize=1024)
def is_library(module: object, thorough: bool) -> bool:
    """Whether a search leaves out a module's code. A thorough one enters installed packages too."""
    package = str(module).partition(".")[0]
    if thorough or package in _programs:
        return package in _NEVER_PROGRAMS
    file = vars(modules[package]).get("__file__") if modules.get(package) else None
    folders = {*PurePath(file or "").parts}
    return package in _NEVER_PROGRAMS or bool(folders & {"site-packages", "dist-packages"})


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _instructions(constant)


class Code(NamedTuple):
    """The globals, attributes and modules that some code uses. `None` stands for any."""

    code: CodeType
    variables: Names | None
    attributes: Names | None
    modules: Names
    escapes: bool


def names_in(code: CodeType, module: object, thorough: bool) -> Code | None:
    """`None` for a library's code."""
    if is_library(module, thorough):
        return None
    named = [(it.opname, it.argval) for it in _instructions(code) if it.opcode in dis.hasname]

    def of(*kinds: str) -> Names:
        return tuple(dict.fromkeys(name for kind, name in named if kind.endswith(kinds)))

    variables = of("LOAD_GLOBAL" if thorough else "_GLOBAL", "LOAD_NAME")
    attributes = of("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
    imported = [part for name in of("IMPORT_NAME") for part in (name, name.partition(".")[0])]
    used = {*variables, *attributes}
    return Code(
        code,
        None if used & _ANY_GLOBAL else variables,
        None if used & _ANY_ATTRIBUTE else attributes,
        tuple(imported),
        not _ESCAPES.isdisjoint([*used, *imported]),
    )


@functools.lru_cache(maxsize=256)
def classes_of(kind: type, thorough: bool) -> tuple[list[Any], bool]:
    """Those of a class and its bases that a search enters, and whether they are all that matter.

    Each comes with its members, the names of those that code uses without naming them, and its
    slots.
    """
    bases, is_whole = [], True
    for base in kind.__mro__[:-1]:
        if is_library(base.__module__, thorough):
            is_whole &= base.__module__ in _PASSIVE
            continue
        # The dict behind the proxy, which sees later changes too.
        members = get_referents(vars(base))[0]
        slots = {name: it for name, it in members.items() if type(it) is MemberDescriptorType}
        implicit = [name for name, it in members.items() if _is_implicit(name, it)]
        bases.append((base, members, implicit, slots))
    return bases, is_whole


def _is_implicit(name: object, member: object) -> bool:
    """Whether it is a special method, or runs when an attribute is set."""
    if isinstance(member, property):
        return bool(member.fset or member.fdel)
    if callable(member):
        return str(name).startswith("__") and name != "__init__"
    return isinstance(getattr(type(member), "__set__", None), FunctionType)


def set_attribute(owner: object, name: str, value: object) -> None:
    """Sets it without the owner's own `__setattr__`, which a frozen class has."""
    (type if isinstance(owner, type) else object).__setattr__(owner, name, value)
