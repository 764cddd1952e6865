"""Runs Graphviz in a child process: in ours it would ignore Ctrl-C and deadlines, and print warnings."""

import html
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from tidlperf import limits
from tidlperf.errors import InputError, input_error

DRAW_LESS_ADVICE = "Draw one section with {--open SECTION}, some ids with {--open 1-200}, or write DOT (-o graph.dot)."
# The child's program. Its arguments are the image format, the parent's pid, and the entries of the parent's sys.path.
# It reads DOT sources, separated by NUL, from stdin, and writes their images to stdout one after another.
_CHILD = """
import ctypes, os, signal, sys
if sys.platform == "linux":  # PR_SET_PDEATHSIG: end with the parent, however that ends
    ctypes.CDLL(None).prctl(1, signal.SIGKILL)
    if os.getppid() != int(sys.argv[2]):  # it has ended already
        sys.exit("the parent process is gone")
sys.path[:] = sys.argv[3:]
import pygraphviz
for source in sys.stdin.buffer.read().decode().split("\\0"):
    graph = pygraphviz.AGraph(string=source)
    if sys.argv[1] == "png":  # Cairo cannot make a side of over 32,767 pixels
        graph.graph_attr.update(dpi="110", size="280,280")
    sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog="dot"))
"""


def lay_out_each(sources: Sequence[str]) -> list[str]:
    """Each graph as SVG. They share one process, since starting one takes longer than a small graph."""
    drawn = lay_out("\0".join(sources), "svg").decode()
    return [svg[svg.index("<svg") :] + "</svg>" for svg in drawn.split("</svg>")[:-1]]


def lay_out(source: str, image_format: str, seconds: float = limits.LAYOUT_SECONDS) -> bytes:
    """The image that Graphviz draws of a DOT source. Raises InputError if it fails, or takes longer than `seconds`."""
    command = [sys.executable, "-c", _CHILD, image_format, str(os.getpid()), *filter(None, sys.path)]
    try:
        with tempfile.TemporaryDirectory(prefix="tidlperf-") as folder:
            environment = os.environ | _font_environment(Path(folder))
            done = subprocess.run(command, input=source.encode(), capture_output=True, timeout=seconds, env=environment)
    except subprocess.TimeoutExpired:
        raise input_error(
            "layout-failed", "The graph took over {seconds:g} s to lay out.", DRAW_LESS_ADVICE, seconds=seconds
        ) from None
    except OSError as error:
        raise InputError(
            "layout-failed", f"Graphviz could not be run ({error.strerror}). Check the disk's room."
        ) from None
    if done.returncode or not done.stdout:
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        cause = lines[-1][:200] if lines else "no message"
        raise InputError("layout-failed", f"Graphviz failed ({cause}). Write DOT instead (-o graph.dot).")
    return done.stdout


def _font_environment(folder: Path) -> dict[str, str]:
    """The environment variables that let Graphviz use matplotlib's DejaVu font. Writes a fontconfig file into `folder`.

    On a machine with no fonts, Graphviz would otherwise draw every letter as a box, without a warning.
    """
    spec = find_spec("matplotlib")
    if not spec or not spec.origin:
        return {}
    fonts = Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf"
    system = '<include ignore_missing="yes">/etc/fonts/fonts.conf</include>'
    config = folder / "fonts.conf"
    config.write_text(
        f"<fontconfig><dir>{html.escape(str(fonts))}</dir>{system}<cachedir>{html.escape(str(folder))}</cachedir></fontconfig>",
        encoding="utf-8",
    )
    return {"FONTCONFIG_FILE": str(config)}
