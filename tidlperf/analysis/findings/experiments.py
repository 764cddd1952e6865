"""Compile options that suit a model, are off, and need no retraining. They claim no saving: `bench` can judge them."""

import math
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from tidlperf import layer_types
from tidlperf.analysis.findings.fixes import BATCH_MODE, HIGH_RESOLUTION, Fix, write_fix_for_tools
from tidlperf.analysis.findings.memory import refuses_high_resolution
from tidlperf.analysis.findings.network import division_over_cores
from tidlperf.analysis.findings.rule import Context
from tidlperf.model.config import MIXED_PRECISION
from tidlperf.model.types import Release
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Experiment, Finding

_DATA_CONVERT = "advanced_options:add_data_convert_ops"
_SHAPE_FOLDING = "advanced_options:enable_shape_folding"
_LARGE_INPUT_PIXELS = 384 * 384
_MUCH_WORK_MACS = 2 * 10**9
_MANY_RESHAPES = 8
_CONVERT_INPUTS_AND_OUTPUTS = 3  # the value of _DATA_CONVERT that covers both


class _Idea(Struct, frozen=True):
    """An option to try on a model, and why."""

    fix: Fix  # its first option is the one that must be off
    why: str
    is_seen_off: bool = False  # the network itself shows that the option is off, even if no config says so
    since: Release | None = None


class Kind(Struct, frozen=True):
    """One kind of experiment. `idea_for` gives None for a model that it does not suit."""

    code: str
    when: str
    idea_for: Callable[[Context], _Idea | None]


def _large_input(profile: Profile) -> str | None:
    """The height and width of the first large input, as `HxW`. None if no input is large.

    The layout may be CHW or HWC, so the smallest of the last three dimensions is taken to be the channels.
    """
    for shape in profile.input_shapes:
        sides = list(shape[-3:])
        if len(sides) == 3:
            sides.remove(min(sides))
        if len(sides) == 2 and math.prod(sides) >= _LARGE_INPUT_PIXELS:
            return "{}x{}".format(*sides)
    return None


def _count_of(profile: Profile, *types: str) -> int:
    return sum(layer.type in types for layer in profile.operator_layers.values())


def _high_resolution(context: Context) -> _Idea | None:
    size = _large_input(context.profile)
    if refuses_high_resolution(context) or not size:
        return None
    fix = Fix("recompile", "Optimize for high resolution", options={HIGH_RESOLUTION: 1})
    return _Idea(fix, f"The input is {size}, and TI made this option for large inputs.")


def _conversion_on_the_c7x(context: Context) -> _Idea | None:
    profile = context.profile
    # The lack of a DataConvert layer shows that Arm converts, but only if every layer's type is known. TI's test
    # application is exempt, since it runs nothing on Arm.
    has_types = profile.conditions.layer_source == "artifacts" and all(layer.type for layer in profile.layers)
    if not has_types or _count_of(profile, layer_types.DATA_CONVERT) or profile.conditions.test_application:
        return None
    size = _large_input(profile)
    if not size:
        return None
    fix = Fix(
        "recompile", "Convert inputs and outputs on the C7x", options={_DATA_CONVERT: _CONVERT_INPUTS_AND_OUTPUTS}
    )
    return _Idea(fix, f"No layer converts the {size} input, so Arm does that in every call.", is_seen_off=True)


def _mixed_precision(context: Context) -> _Idea | None:
    if "16-bit-layers" not in context.earlier_finding_codes or context.model.int_setting("tensor_bits") != 16:
        return None
    fix = Fix("recompile", "Mix 8 and 16 bits as a fallback", options={MIXED_PRECISION: 1.2, "tensor_bits": 8})
    return _Idea(fix, "If 8 bits cost too much accuracy, this keeps some layers in 16, for up to 1.2 times the time.")


def _several_cores(context: Context) -> _Idea | None:
    profile = context.profile
    shares_the_board = bool(context.other_networks_on_board)
    if shares_the_board or (profile.macs or 0) < _MUCH_WORK_MACS:
        return None
    fix = division_over_cores(context)
    if not fix:
        return None
    return _Idea(fix, "The SoC has several C7x cores, and this build uses one.", is_seen_off=True)


def _stitched_batch(context: Context) -> _Idea | None:
    """Stitching lays a batch's items side by side, so that one pass serves all. It helps only small inputs."""
    profile, model = context.profile, context.model
    is_stitched_anyway = model.release is not None and model.release < (10, 0)  # automatic before 10.0
    has_multi_core_mode = bool(model.inference_mode)
    if (profile.batch or 1) < 2 or has_multi_core_mode or is_stitched_anyway or _large_input(profile):
        return None
    fix = Fix("recompile", "Stitch the batch", options={BATCH_MODE: 1})
    return _Idea(fix, f"Each of the {profile.batch} small items in a batch pays for every layer's set-up.")


def _shape_folding(context: Context) -> _Idea | None:
    reshaping_types = layer_types.REARRANGING - {layer_types.DATA_CONVERT}
    count = _count_of(context.profile, *reshaping_types)
    release = context.model.release
    if count < _MANY_RESHAPES or not release or release < (11, 2):
        return None
    fix = Fix("recompile", "Fold reshapes", options={_SHAPE_FOLDING: 1})
    return _Idea(fix, f"{count} layers only reshape or transpose, and this may remove some (inferred).", since=(11, 2))


KINDS = (
    Kind("high-resolution", "An input has 384x384 pixels or more, and one core runs it", _high_resolution),
    Kind("conversion-on-c7x", "An input is that large, and there is no DataConvert layer", _conversion_on_the_c7x),
    Kind("mixed-precision", "All of it is in 16 bits", _mixed_precision),
    Kind("several-cores", "It has 2 GMACs or more, and is alone on one of several cores", _several_cores),
    Kind(
        "stitched-batch", "It has a batch of small inputs, and was compiled with release 10.0 or later", _stitched_batch
    ),
    Kind(
        "shape-folding",
        "Eight or more layers rearrange data, and it was compiled with release 11.2 or later",
        _shape_folding,
    ),
)


def experiments_for(context: Context, findings: Sequence[Finding]) -> Iterator[Experiment]:
    """The experiments that suit the network, except those whose option is already on or is advised by a finding.

    There are none for an uncompiled ONNX model, for a run with a diagnosis, or for only a part of a network.
    """
    profile = context.profile
    if profile.conditions.layer_source == "onnx" or profile.diagnosis or profile.conditions.omits_a_subgraph:
        return
    advised = {name for finding in findings if finding.network == profile.number for name in finding.options}
    for kind in KINDS:
        idea = kind.idea_for(context)
        if not idea:
            continue
        option, wanted = next(iter(idea.fix.options.items()))  # the first option is the one to try
        stated = profile.options.values.get(option)
        # Any factor over 1 turns mixed precision on, and not only the one that is advised.
        mixes_already = option == MIXED_PRECISION and isinstance(stated, int | float) and stated > 1
        if stated == wanted or mixes_already:
            continue
        spelling = write_fix_for_tools(idea.fix, context.model, idea.since)
        if not spelling.paste:
            continue
        # Findings name their options as the user's tool spells them, so compare in that spelling.
        spelt_option = next(iter(spelling.options))
        if spelt_option in advised:
            continue
        all_options_known = bool(profile.options.listed)
        yield Experiment(
            code=kind.code,
            title=idea.fix.change or "",
            why=idea.why,
            options=spelling.options,
            paste=spelling.paste,
            since=spelling.since,
            may_be_on=stated is None and not (all_options_known or idea.is_seen_off),
            network=profile.number,
        )
