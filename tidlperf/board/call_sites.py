"""What the application's source says of a call: the loops around it, and whether a turn may leave it out."""

from __future__ import annotations

import ast
import linecache
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

_CALLEE = re.compile(
    r"(?<![\w.])(?<!def )(?!(?:if|elif|while|for|in|not|and|or|return|with|range|len)\b)([A-Za-z_][\w.]*)\("
)
_STANDARD_LIBRARY = re.compile(r"/lib(?:64)?/python3\.\d+/(?!(?:site|dist)-packages/)|^<frozen")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)


class Sources:
    """The files in the stacks of one run. No line of them goes into the recording."""

    def __init__(self, command: Sequence[str]) -> None:
        self._inline = command[command.index("-c") + 1] if "-c" in command[:-1] else ""
        self._trees: dict[str, ast.AST | None] = {}
        self._loops: dict[tuple[Any, ...], int] = {}

    def callees(self, file: str, line: int) -> list[str]:
        code = linecache.getline(file, line).partition("#")[0]
        return [name[:60] for name in dict.fromkeys(_CALLEE.findall(code))][:3]

    def describe(self, stack: Sequence[Sequence[Any]]) -> dict[str, Any]:
        """`stack` has a file, a function and a line for each level, from the outermost in."""
        loops: list[dict[str, Any]] = []
        is_known = True
        for depth, (file, function, line) in enumerate(stack):
            # The function around a comprehension or a lambda shows its loop too.
            if _STANDARD_LIBRARY.search(file) or (function.startswith("<") and function != "<module>"):
                continue
            if (tree := self._tree(file)) is None:
                is_known = False
                continue
            for parent, node in _path_to(tree, line):
                if _repeats(parent, node):
                    key = (*map(tuple, stack[:depth]), file, _span(parent))
                    number = self._loops.setdefault(key, len(self._loops))
                    loops.append({"id": number, "endless": _is_endless(parent), "may_skip": False})
                if loops and _may_skip(parent, node):
                    loops[-1]["may_skip"] = True
        return {"loops": loops if is_known else None}

    def _tree(self, file: str) -> ast.AST | None:
        if file not in self._trees:
            text = self._inline if file == "<string>" else "".join(linecache.getlines(file))
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    self._trees[file] = ast.parse(text) if text else None
            except (SyntaxError, ValueError, RecursionError):
                self._trees[file] = None
        return self._trees[file]


def _span(node: ast.AST) -> range:
    first = getattr(node, "lineno", 0)
    return range(first, (getattr(node, "end_lineno", None) or first) + 1)


def _children(node: ast.AST) -> Iterator[ast.AST]:
    """Some nodes have no line of their own, and stand for those inside them."""
    for child in ast.iter_child_nodes(node):
        if hasattr(child, "lineno"):
            yield child
        else:
            yield from _children(child)


def _path_to(tree: ast.AST, line: int) -> list[tuple[ast.AST, ast.AST]]:
    """Each node around the line with its child that holds it, within the innermost function.

    Of several children on the line, a loop or a branch is taken, since the call may be inside it.
    """
    path: list[tuple[ast.AST, ast.AST]] = []
    parent = tree
    while holders := [child for child in _children(parent) if line in _span(child)]:
        node = max(holders, key=lambda child: (_holds_control(child), isinstance(child, ast.stmt)))
        if isinstance(parent, _FUNCTIONS):
            path.clear()
        path.append((parent, node))
        parent = node
    return path


def _holds_control(node: ast.AST) -> bool:
    return any(isinstance(inner, (*_LOOPS, *_COMPREHENSIONS, ast.IfExp)) for inner in ast.walk(node))


def _repeats(parent: ast.AST, node: ast.AST) -> bool:
    if isinstance(parent, (ast.For, ast.AsyncFor)):
        return node in parent.body and not _calls_its_variable(parent, node)
    if isinstance(parent, ast.While):
        return node not in parent.orelse
    return isinstance(parent, _COMPREHENSIONS)


def _calls_its_variable(loop: ast.For | ast.AsyncFor, statement: ast.AST) -> bool:
    """`for step in steps: step()` runs other code in each turn, and so repeats nothing."""
    variables = {node.id for node in ast.walk(loop.target) if isinstance(node, ast.Name)}
    called = (node.func for node in ast.walk(statement) if isinstance(node, ast.Call))
    return any(isinstance(function, ast.Name) and function.id in variables for function in called)


def _is_endless(loop: ast.AST) -> bool:
    """`while True`, or `while camera.isOpened()`: it follows a stream, and counts nothing off."""
    if not isinstance(loop, ast.While):
        return False
    test = loop.test
    if isinstance(test, ast.UnaryOp) and isinstance(test.operand, ast.Call):
        return getattr(test.operand.func, "attr", "") == "is_set"
    if isinstance(test, ast.Call):
        return isinstance(test.func, ast.Attribute)
    return isinstance(test, ast.Constant)


def _may_skip(parent: ast.AST, node: ast.AST) -> bool:
    """Whether a turn may pass the node by: it is in a branch, or comes after a `continue` or a `return`."""
    if isinstance(parent, (ast.If, ast.IfExp)) and node is not parent.test and not _is_a_check(parent.test):
        return True
    block = next((value for _, value in ast.iter_fields(parent) if isinstance(value, list) and node in value), [node])
    for earlier in block[: block.index(node)]:
        if isinstance(earlier, ast.If) and not _is_a_check(earlier.test):
            ends = (branch[-1] for branch in (earlier.body, earlier.orelse) if branch)
            if any(isinstance(end, (ast.Continue, ast.Return)) for end in ends):
                return True
    return False


def _is_a_check(test: ast.AST) -> bool:
    """`if not ok` or `if image is None` asks whether a frame came, and chooses none."""
    if isinstance(test, ast.UnaryOp):
        return _is_a_check(test.operand)
    if isinstance(test, ast.BoolOp):
        return all(map(_is_a_check, test.values))
    if isinstance(test, ast.Compare):
        return isinstance(test.ops[0], (ast.Is, ast.IsNot))
    return isinstance(test, ast.Name) and test.id.lower() in ("ok", "ret", "retval", "success", "grabbed", "status")
