"""Numba frees an array after the last use of its name, and knows nothing of pointers into it."""

import ast
import builtins
import re
from pathlib import Path

import numba
import numpy as np
import pytest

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


def owners(node, made):
    """What a value may share memory with: a kernel's own arrays by name, and others by their source."""
    if is_allocation(node):
        return {ast.unparse(node)}
    if isinstance(node, ast.Name):
        return made.get(node.id, set())
    if isinstance(node, ast.Tuple):
        return set().union(*(owners(own, made) for own in node.elts))
    if isinstance(node, ast.IfExp):
        return owners(node.body, made) | owners(node.orelse, made)
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("view", "reshape", "ravel"):
        return owners(node.func.value, made)
    return owners(node.value, made) if isinstance(node, ast.Subscript | ast.Starred) else set()


def own_arrays(function):
    """For each local name, the names under which the arrays behind it were made."""
    made = {}
    for node in ast.walk(function):
        if isinstance(node, ast.Assign):
            target, value = node.targets[0], node.value
            paired = isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)
            for name, own in zip(target.elts, value.elts, strict=True) if paired else [(target, value)]:
                if isinstance(name, ast.Name):
                    made[name.id] = {
                        first if first.isidentifier() else name.id for first in owners(own, made)
                    }
    return made


def dangling(function):
    """The arrays that a kernel makes and lends to a function, but does not name as it ends."""
    made, lent = own_arrays(function), set()
    for node in ast.walk(function):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            if node.func.id == "pointer":
                source = node.args[0]
                lent |= {ast.unparse(source)} if isinstance(source, ast.BinOp) else owners(source, made)
            elif node.func.id not in dir(builtins):  # it may point into a whole array; others may be numbers
                lent |= {
                    own.id
                    for own in node.args
                    if isinstance(own, ast.Name) and own.id in made.get(own.id, ())
                }
    ending = [own for own in function.body[-2:] if ast.unparse(own).startswith(("return", "keep_alive"))]
    return lent.difference(*map(names_in, ending))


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


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("room = np.zeros(9); own = pointer(room, 0)", "room"),
        ("room = np.zeros(9); own = start_of(room)", "room"),
        ("room = np.zeros((2, 9)); own = pointer(room[1], 0)", "room"),
        ("room = np.zeros(9); rest = room[1:]; own = pointer(rest.view(np.int64), 0)", "room"),
        ("room = np.zeros(9)[1:]; own = pointer(room, 0)", "room"),
        ("rooms = np.zeros(9), np.zeros(9); own = pointer(rooms[0], 0)", "rooms"),
        ("own = pointer(given.copy()[1:], 0)", "given.copy()"),
        ("own = pointer(given + 1, 0)", "given + 1"),
    ],
)
def test_the_check_sees_a_planted_fault(lines, expected):
    assert dangling(ast.parse(f"def f(given): {lines}; return own[0]").body[0]) == {expected}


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
