"""Lists the words that tidlperf itself may write in a ticket: those of its sentences, its templates and its JSON keys.

Comments, docstrings, patterns and the names of functions never reach a report, so they do not count.
"""

import ast
import re
import textwrap
import typing
from pathlib import Path

import msgspec

from tidlperf.store.report import StoredReport
from tidlperf.store.ticket import Manifest, StoredInputs
from tidlperf.trace.types import Label

PACKAGE = Path(__file__).parents[1] / "tidlperf"
PRINTING = (
    *("analysis/**/*.py", "comparison/*.py", "model/*.py", "profile/*.py", "store/*.py", "views/**/*.py"),
    *(
        "render/dot.py",
        "render/html.py",
        "render/markdown.py",
        "trace/header.py",
        "trace/printing.py",
        "trace/types.py",
    ),
    *("ticket/archive.py", "ticket/contents.py", "ticket/reproduction.py", "ticket/places.py", "ticket/post.py"),
    *("ticket/redaction.py", "ticket/runs.py", "ticket/writing.py", "ticket/text.py"),
    *("layer_types.py", "levels.py", "messages.py", "notices.py", "socs.py", "units.py"),
)
SILENT = ("views/viewers.py",)  # a ticket holds none of its files
FROM_LIBRARIES = "true false null svg xml utf w3 org custom"
_TERM = re.compile(r"[a-z0-9]+(?:[-_./:'=]+[a-z0-9]+)*")
_HEAD = "# The words that a ticket may hold whatever its inputs. Written by scripts/generate.py.\n"


def _is_silent(node):
    """A docstring, a pattern, a font, or an error, which is printed instead of a report."""
    is_pattern = isinstance(node, ast.Call) and ast.unparse(node.func).startswith("re.")
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    is_font = isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "FONT"
    return is_pattern or is_docstring or is_font or isinstance(node, ast.Raise | ast.Assert)


def _strings(node):
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "notice":
        yield from (keyword.arg for keyword in node.keywords if keyword.arg)  # they become keys of its evidence
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "plural":
        yield from (f"{noun}s" for noun in _strings(node.args[1]))
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "Column" and len(node.args) > 3:
        del node.args[3]  # its meaning, which only the manual prints
    if not _is_silent(node):
        for child in ast.iter_child_nodes(node):
            yield from _strings(child)


def _template_text(source):
    source = re.sub(r"{#.*?#}", " ", source, flags=re.DOTALL)
    code = re.compile(r"{{.*?}}|{%.*?%}", re.DOTALL)
    yield from (text for part in code.findall(source) for text in re.findall(r'"([^"]*)"', part))
    source = code.sub(" ", source)
    yield from re.findall(r'(?:title|label)="([^"]*)"', source)
    yield re.sub(r"<[^>]*>", " ", source)


def _keys(hint, seen):
    if hasattr(hint, "__struct_fields__") and hint not in seen:
        seen.add(hint)
        for field in msgspec.structs.fields(hint):
            yield field.encode_name
            yield from _keys(field.type, seen)
    for argument in typing.get_args(hint):
        yield from [argument] if isinstance(argument, str) else _keys(argument, seen)


def printed_words():
    texts = [FROM_LIBRARIES, *_keys(tuple[StoredReport, StoredInputs, Manifest, Label], set())]
    modules = {path for pattern in PRINTING for path in PACKAGE.glob(pattern)} - {PACKAGE / name for name in SILENT}
    for path in modules:
        texts += _strings(ast.parse(path.read_text(encoding="utf-8")))
    for path in PACKAGE.glob("render/page/*.html"):
        texts += _template_text(path.read_text(encoding="utf-8"))
    terms = {term for text in texts for term in _TERM.findall(text.lower()) if re.search("[a-z]", term)}
    lines = textwrap.wrap(" ".join(sorted(terms)), 120, break_on_hyphens=False)
    return _HEAD + "".join(f"{line}\n" for line in lines)
