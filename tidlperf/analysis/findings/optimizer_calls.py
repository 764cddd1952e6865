"""Writes the code that calls TI's ONNX optimizer, whose import and arguments differ between releases.

A pass is one edit that the optimizer can make. `since` is always the first release that has all the wanted passes.
"""

import json
from collections.abc import Mapping
from pathlib import PurePath

from msgspec import Struct

from tidlperf.model.config import PREQUANTIZED
from tidlperf.model.types import Model, Release
from tidlperf.profile.result import OptionValue

FIRST_OPTIMIZER: Release = (9, 2)
NEWER_OPTIMIZER: Release = (11, 2)
MEAN_TO_MATMUL = "convert_reducemean_to_matmul"
MEAN_BY_AXIS = "expand_multiaxes_reducemean_to_single_axis_reducemeans"  # takes its place in the newer optimizer
EVEN_TO_ODD = "convert_conv_even_filter_to_odd"
_ADD_CONVOLUTION = "insert_1x1_conv_before_depthtospace"
_HEADING = "# For the optimizer of "
_PACKAGE = "tidl_onnx_model_optimizer"
_SUBPACKAGE = f"osrt_model_tools.onnx_tools.{_PACKAGE}"
# Every call must state these modes. The newer optimizer would otherwise simplify the model.
_MODES = {"shape_inference_mode": "all", "simplify_mode": None}


class Optimizers(Struct, frozen=True):
    """The releases of the optimizer that a call must run on: `oldest`, and with `or_later` every one after it."""

    oldest: Release
    or_later: bool

    def overlap(self, first: Release, last: Release) -> bool:
        """Whether any of the releases lies from `first` to `last`."""
        return self.oldest <= last and (self.or_later or self.oldest >= first)

    @property
    def may_skip_qdq(self) -> bool:
        """Whether one of the releases may skip a QDQ model: 10.1 and 11.0 do, and 11.1 is not known."""
        return self.overlap((10, 1), (11, 1))


def optimizers_for(model: Model, since: Release) -> Optimizers:
    """The releases to write the call for: the model's own if it has the passes, or else all from `since` on."""
    if model.release and model.release >= since:
        return Optimizers(model.release, or_later=False)
    return Optimizers(since, or_later=True)


def is_qdq(model: Model) -> bool:
    """Whether the model was quantized beforehand, with QuantizeLinear and DequantizeLinear nodes."""
    nodes = (*model.partition.nodes, *model.partition.on_arm)
    return bool(model.int_setting(PREQUANTIZED)) or any(node.op == "QuantizeLinear" for node in nodes)


def skips_as_qdq(model: Model, since: Release) -> bool:
    """Whether the optimizer may leave this model unchanged because it is a QDQ model."""
    return is_qdq(model) and optimizers_for(model, since).may_skip_qdq


def is_optimizer_call(paste: str | None) -> bool:
    return (paste or "").startswith(_HEADING)


def optimizer_call(passes: Mapping[str, OptionValue], model: Model, since: Release) -> str:
    """The Python code that runs these passes and no others."""
    optimizers = optimizers_for(model, since)
    if MEAN_TO_MATMUL in passes and (optimizers.or_later or optimizers.oldest > (11, 0)):
        # The newer optimizer replaced that pass. Both can be named, since a release ignores a name that it lacks.
        passes = {**passes, MEAN_BY_AXIS: True}
    heading = _HEADING + "{}.{}".format(*optimizers.oldest)
    if optimizers.or_later:
        heading += " or later"
    # The file's folder is left out, since users post reports in public. The output file is always named, because
    # release 11.0 would otherwise write it to the root folder.
    file = PurePath(next((file.name for file in model.inputs if file.kind == "onnx"), "model.onnx"))
    source, output = file.name, f"{file.stem}-optimized.onnx"
    # The first release has no `custom_optimizers` argument, so each unwanted pass must be turned off by name.
    is_first_release = optimizers.oldest == FIRST_OPTIMIZER
    lines = [heading, _import("ops, optimize" if is_first_release else "optimize", optimizers)]
    for passes_of_call in _in_steps(passes):
        files = f"{_literal(source)}, {_literal(output)}"
        arguments = _dictionary({**passes_of_call, **_MODES})
        if is_first_release:
            lines += [f"passes = dict.fromkeys(ops.opt_ops, False) | {arguments}", f"optimize({files}, **passes)"]
        else:
            lines += [f"passes = {arguments}", f"optimize({files}, custom_optimizers=passes)"]
        source = output  # a second call edits the first call's result
    return "\n".join(lines)


def _in_steps(passes: Mapping[str, OptionValue]) -> list[Mapping[str, OptionValue]]:
    """The passes, divided among the calls of the optimizer that they need. Usually one call will do.

    The pass for even kernels fails on the convolution that _ADD_CONVOLUTION inserts. So that is inserted by a second
    call.
    """
    if EVEN_TO_ODD not in passes or _ADD_CONVOLUTION not in passes:
        return [passes]
    return [{name: value for name, value in passes.items() if name != _ADD_CONVOLUTION}, {_ADD_CONVOLUTION: True}]


def _import(names: str, optimizers: Optimizers) -> str:
    """The code that imports these names from the optimizer.

    Releases 10.0 to 11.0 have the optimizer inside another package, and 11.1 may. The code tries both places unless one
    of them is sure to be right.
    """
    top_level_import = f"from {_PACKAGE} import {names}"
    nested_import = f"from {_SUBPACKAGE} import {names}"
    if not optimizers.overlap((10, 0), (11, 1)):
        return top_level_import
    if optimizers.oldest <= (11, 0) and not optimizers.or_later:
        return nested_import
    # The last newline gives an empty line, which ends the block when the code is pasted at Python's prompt.
    return f"try:\n    {nested_import}\nexcept ImportError:\n    {top_level_import}\n"


def _dictionary(items: Mapping[str, OptionValue | None]) -> str:
    return "{\n" + "".join(f'    "{name}": {_literal(value)},\n' for name, value in items.items()) + "}"


def _literal(value: OptionValue | None) -> str:
    """The value as Python source."""
    if value is None or isinstance(value, bool):
        return repr(value)
    return json.dumps(value, ensure_ascii=False)  # JSON's escapes for a character beyond 16 bits are not Python's
