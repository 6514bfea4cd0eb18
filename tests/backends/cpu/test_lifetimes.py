"""Numba frees an array after the last use of its name, and knows nothing of pointers into it."""

import ast
import builtins
import re
from pathlib import Path

import numba
import numpy as np

import gputex
from gputex.backends.compiling import keep_alive, pointer

SCALARS = re.compile(r"u?int\d+|float\d+|sum|max|min|sqrt|floor|ceil|log2?|exp|abs")


def is_allocation(node):
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
        return False
    is_numpy = ast.unparse(node.func.value) == "np" and not SCALARS.fullmatch(node.func.attr)
    return is_numpy or node.func.attr in ("copy", "astype")


def names_in(node):
    return {own.id for own in ast.walk(node) if isinstance(own, ast.Name)}


def dangling(function):
    """The arrays that a kernel makes and lends to a function, but does not name as it ends."""
    made, lent = set(), set()
    for node in ast.walk(function):
        if isinstance(node, ast.Assign):
            target, value = node.targets[0], node.value
            paired = isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)
            for name, own in zip(target.elts, value.elts, strict=True) if paired else [(target, value)]:
                made |= {name.id} if isinstance(name, ast.Name) and is_allocation(own) else set()
        if (
            isinstance(node, ast.Call)
            and isinstance(node.func, ast.Name)
            and node.func.id not in dir(builtins)
        ):
            lent |= {argument.id for argument in node.args if isinstance(argument, ast.Name)}
            if node.func.id == "pointer" and is_allocation(node.args[0]):
                yield ast.unparse(node.args[0])
    ending = [own for own in function.body[-2:] if ast.unparse(own).startswith(("return", "keep_alive"))]
    yield from (made & lent).difference(*map(names_in, ending))


def test_no_kernel_points_into_an_array_that_may_be_freed():
    found = {
        (path.name, node.name): sorted(dangling(node))
        for path in Path(gputex.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.FunctionDef)
        and {"kernel", "inlined"} & set(map(ast.unparse, node.decorator_list))
    }
    assert len(found) > 100
    assert not {place: names for place, names in found.items() if names}


def test_the_check_sees_a_planted_fault():
    source = "def f():\n    room = np.zeros(9)\n    own = pointer(room, 0)\n    return own[0]"
    assert list(dangling(ast.parse(source).body[0])) == ["room"]


def test_an_array_that_is_kept_alive_is_not_given_to_the_next():
    @numba.njit
    def first_of_two():
        room = np.full(64, 1.0)
        own = pointer(room, 0)
        other = np.full(64, 2.0)
        value = own[40] + 10 * other[40]
        keep_alive(room, other)
        return value

    assert first_of_two() == 21
