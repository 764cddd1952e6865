"""The source takes one step a statement. These are the forms that need a second reading, and that ruff lets by."""

import ast

import pytest
from helpers import ROOT

pytestmark = pytest.mark.any_version
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def holds(node, kinds):
    return any(isinstance(inner, kinds) for inner in ast.walk(node) if inner is not node)


def is_truth_value(node):
    is_negation = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
    is_cast = isinstance(node, ast.Call) and ast.unparse(node.func) == "bool"
    return isinstance(node, ast.Compare) or is_negation or is_cast


def nested_conditional(node):
    return isinstance(node, ast.IfExp) and holds(node, ast.IfExp)


def conditional_over_several_lines(node):
    return isinstance(node, ast.IfExp) and node.end_lineno > node.lineno


def unpacked_conditional(node):
    return isinstance(node, (ast.Starred, ast.YieldFrom)) and isinstance(node.value, ast.IfExp)


def mixed_comparison(node):
    if not isinstance(node, ast.Compare) or len(node.ops) == 1:
        return False
    operators = {type(operator) for operator in node.ops}
    return not any(operators <= alike for alike in ({ast.Lt, ast.LtE}, {ast.Gt, ast.GtE}, {ast.Eq}))


def arithmetic_on_truth(node):
    is_arithmetic = isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Add, ast.Sub, ast.Mult))
    return is_arithmetic and (is_truth_value(node.left) or is_truth_value(node.right))


def assignment_in_comprehension(node):
    return isinstance(node, COMPREHENSIONS) and holds(node, ast.NamedExpr)


def three_loops_in_comprehension(node):
    return isinstance(node, COMPREHENSIONS) and len(node.generators) > 2


def several_steps_in_assignment(node):
    in_pairs = isinstance(node, ast.Assign) and all(isinstance(side, ast.Tuple) for side in (*node.targets, node.value))
    return in_pairs and holds(node.value, (ast.Call, ast.IfExp, *COMPREHENSIONS))


EXAMPLES = {
    nested_conditional: "a if b else c if d else e",
    conditional_over_several_lines: "(a\nif b else c)",
    unpacked_conditional: "[*([a] if b else [])]",
    mixed_comparison: "a > 0 == b",
    arithmetic_on_truth: "'s' * (count > 1)",
    assignment_in_comprehension: "[b for a in items if (b := f(a))]",
    three_loops_in_comprehension: "[c for a in items for b in a for c in b]",
    several_steps_in_assignment: "a, b = f(), g()",
}


@pytest.fixture(scope="module")
def source():
    paths = sorted((ROOT / "tidlperf").rglob("*.py"))
    return [(path, node) for path in paths for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))]


@pytest.mark.parametrize("form", EXAMPLES, ids=lambda form: form.__name__)
def test_the_source_has_no(form, source):
    assert any(map(form, ast.walk(ast.parse(EXAMPLES[form]))))
    found = [f"{path.relative_to(ROOT)}:{node.lineno}" for path, node in source if form(node)]
    assert not found, "\n".join(found)
