"""Rules for when most of the time is outside the network. They come first, since no faster layer would help much."""

from tidlperf.analysis.findings import sources
from tidlperf.analysis.findings.fixes import Fix
from tidlperf.analysis.findings.rule import Context, Hit, Rules
from tidlperf.messages import Evidence
from tidlperf.profile.doubts import with_effect
from tidlperf.units import to_cycles

RULES = Rules()
_SETS_THE_RATE = 0.5  # a pipeline's stage limits the frame rate if it takes this share of the frame
_TO_FIND_IT = {
    "edgeai-gst-apps": (
        "Look for elements that run in software, such as videoconvert: add the output of gst_tracers to find them."
    ),
    "profile-loop": (
        "No stage that was timed explains that. Check the source's own rate, and the work in other threads."
    ),
}
_TO_MEND_A_LOOP = "Do less there, move it to another thread, or fold it into the model."
_TO_MEND_A_PIPELINE = "Do less there, or move it to one of the SoC's accelerators."


@RULES.add(
    "outside-the-network",
    "Most of the application's frame is outside the network",
    when="The network is under half of the application's frame. A wait does not count, and nor does a pipeline that "
    "runs at a camera's 25, 30, 50 or 60 fps. The saving is the largest stage, or else all the rest",
    message="The network is {network_ms:.1f} ms of the application's {frame_ms:.1f} ms frame.{largest}",
    fix=Fix("setting", "Speed up the application", "{step}"),
    source=sources.OWN_COMPARISON,
    basis="inferred",
    pool="application",
    is_listed_first=True,
)
def _outside_the_network(context: Context) -> Hit | None:
    application, profile = context.application, context.profile
    if not (application and application.frame_ms and application.network_ms):
        return None
    if profile.number != min(application.networks, default=0):  # it is said once, with the application's first network
        return None
    working_ms = application.frame_ms - (application.waiting_ms or 0)
    is_pipeline = application.overlapping  # its stages run side by side, and so do not add up
    is_paced_by_camera = is_pipeline and application.at_a_cameras_rate
    if 2 * application.network_ms >= working_ms or is_paced_by_camera:
        return None
    evidence: Evidence = {"network_ms": application.network_ms, "frame_ms": application.frame_ms}
    saving_ms = working_ms - application.network_ms
    stage = application.largest_work_stage  # the longest stage that is neither the network nor a wait
    # In the rule's templates, {largest} is a sentence on that stage, and {step} is the advice.
    words = {"largest": "", "step": _TO_FIND_IT.get(application.source, _TO_FIND_IT["profile-loop"])}
    if application.source == "profile-loop" and application.traced and not stage:
        words["step"] = "To see which lines take it, record again with --profile-loop."
    if stage:
        evidence |= {"stage": stage.name, "stage_ms": stage.ms}
        words["largest"] = f" The largest stage is {stage.name}: {stage.ms:.1f} ms."
    # In a loop, any stage adds to the frame. In a pipeline, only a stage that takes much of a frame sets the rate.
    if stage and (not is_pipeline or stage.ms >= _SETS_THE_RATE * application.frame_ms):
        saving_ms = min(saving_ms, stage.ms)
        words["step"] = _TO_MEND_A_LOOP if application.source == "profile-loop" else _TO_MEND_A_PIPELINE
    return Hit(saving=to_cycles(saving_ms, profile.clock.mhz), evidence=evidence, template_words=words)


@RULES.add(
    "outside-tidl",
    "Most of the call is outside TIDL",
    when="No node is known to be on Arm, and over half of the call is neither the C7x's time nor a measured copy",
    message="{outside_ms:.1f} ms of the {call_ms:.1f} ms call is spent outside TIDL{offloaded}.",
    fix=Fix(
        "setting",
        "Cut the call's time outside TIDL",
        "Time the runtime's call alone, and give it contiguous arrays of the model's own type and layout. Large float "
        "outputs are converted on Arm unless advanced_options:add_data_convert_ops is 3.",
    ),
    remedy="{--arm-profile} breaks that time down.",
    source=sources.TENSORS,
    basis="inferred",
    pool="arm",
    is_listed_first=True,
)
def _outside_tidl(context: Context) -> Hit | None:
    profile, call = context.profile, context.profile.call
    # The time outside TIDL is what remains of the call, so it is right only if none of TIDL's time is missing. With
    # nodes known to be on Arm, the rule `arm-fallback` reports that time.
    fully_measured = profile.subgraphs and profile.origin.measured and not with_effect(profile.doubts, "too-low")
    if not (call and call.ms and fully_measured) or profile.nodes_on_arm:
        return None
    outside_ms = call.part_ms("remainder") or 0
    if 2 * outside_ms <= call.ms:
        return None
    if profile.nodes_on_arm == 0:  # and not None, which means that the count is unknown
        offloaded = ", though every node is offloaded"
    else:
        offloaded = ", in any nodes on Arm or around them"
    evidence: Evidence = {"outside_ms": outside_ms, "call_ms": call.ms}
    return Hit(
        saving=to_cycles(outside_ms, profile.clock.mhz), evidence=evidence, template_words={"offloaded": offloaded}
    )
