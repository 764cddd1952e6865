"""Maps an analysis's inputs to clean ones, to be analyzed again.

Each value is rebuilt from fields named here, so a field added later stays out of tickets until someone allows it.

There are three levels of redaction. `paths` keeps names and architecture (shapes, layer types and edges). `names` keeps
only the architecture, and `all` keeps neither. The cleaner's `name` hides a text only at the levels that hide names.
Its `alias` replaces a text at every level, with something like `network#1`.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.analysis.arm import reason_of
from tidlperf.analysis.inputs import Inputs, TicketNetwork
from tidlperf.analysis.options import Options
from tidlperf.analysis.sections.outline import OTHER_SECTION
from tidlperf.files import Input, model_name
from tidlperf.model import config, evaluation
from tidlperf.model.options import option_name
from tidlperf.model.types import (
    Estimate,
    Model,
    ModelLayer,
    ModelSubgraph,
    Node,
    Partition,
    Problem,
    Setting,
    Suggestion,
)
from tidlperf.notices import Notice, Warn, notice
from tidlperf.profile.types import SectionLayers, Timeline
from tidlperf.socs import find_soc, part_name
from tidlperf.ticket import options, vocabulary
from tidlperf.ticket.text import TextCleaner
from tidlperf.trace.bench import Bench, BenchFailure
from tidlperf.trace.header import KNOWN_COLUMNS
from tidlperf.trace.loops import Loop, Stage, TimedCall
from tidlperf.trace.recording import Recording, ThreadSample
from tidlperf.trace.types import (
    QUOTED_INDICATORS,
    ArmProfile,
    Facts,
    Indicator,
    Label,
    Log,
    LogSegment,
    ProfiledNode,
    Table,
)

_NUMBER = re.compile(r"-?[0-9]{1,12}(?:[._,][0-9]{1,12}){0,2}|True|False")
RELEASE_PATTERN = re.compile(r"[0-9]{1,2}(?:[._][0-9]{1,2}){1,3}")
_RUNTIME_VARIABLE = re.compile(r"TIDL_RT_[A-Z_]{1,40}")
_SESSIONS = ("onnxrt", "tflitert", "tvmdlr", "tvmrt", "tidlrt")
_DETECTION_KEYS = ("meta_arch_type", "metaArchType", "confidence_threshold", "top_k", "keep_top_k")
# Warnings that are copied into a ticket as they are, since their messages hold no text of the user's.
_CARRIED_CODES = ("split-guessed", "split-slipped", "subgraph-missing")


class Redactor:
    """Each method named for a record returns a clean copy of it, at the cleaner's level of redaction."""

    def __init__(self, text: TextCleaner) -> None:
        self._text = text
        self._level = text.level

    def _allowed_or_cleaned(self, kind: str, text: str | None, allowed: Iterable[str]) -> str | None:
        """The ticket's form of a layer type, an activation or an operator. None where the architecture is hidden.

        One of the `allowed` standard words stays as it is. Any other may be the user's own, and is cleaned as a name.
        """
        if text is None or not self._level.keeps_architecture:
            return None
        if text.lower() in allowed:
            return text
        return self._text.name(kind, text)

    def inputs(self, inputs: Inputs) -> Inputs:
        models = tuple(map(self._model, inputs.models))
        logs = inputs.logs
        stated = inputs.options  # the options of the sender's command
        if len(logs) == 1:
            log_names = ["trace.txt"]
        else:
            log_names = [f"trace-{number}.txt" for number in range(1, len(logs) + 1)]
        networks = inputs.ticket_networks or ()
        folders = [network.folder for network in networks]
        # Aliases are numbered in the order of first use. Request these now, so that their order is the report's.
        for network in networks:
            self._text.alias("network", network.name)
        return Inputs(
            logs=tuple(map(self._log, logs, log_names)),
            models=models,
            config=self._model(inputs.config),
            arm_profile=inputs.arm_profile and self._arm_profile(inputs.arm_profile),
            options=Options(
                soc=part_name(stated.soc),
                clock_mhz=stated.clock_mhz,
                warmup=stated.warmup,
                budget_ms=stated.budget_ms,
                fps=stated.fps,
                wall_ms=stated.wall_ms,
                percentile=stated.percentile,
            ),
            default_percentile=inputs.default_percentile,
            ticket_networks=tuple(self._network(network, folders) for network in networks),
        )

    def _network(self, network: TicketNetwork, folders: list[str | None]) -> TicketNetwork:
        """A clean copy of the network. It is named after a folder, so its name is hidden at every level.

        `folders` has every network's folder. Each becomes its index there, which still shows who shares a folder.
        """
        # Sections that were derived from the model show its architecture. Sections that the user defined do not.
        keeps_sections = self._level.keeps_architecture or network.sections_by == "user"
        return TicketNetwork(
            name=self._text.alias("network", network.name),
            group=network.group,
            folder=network.folder and f"folder {folders.index(network.folder)}",
            model=network.model,
            calls=network.calls,
            facts=network.facts and self._facts(network.facts),
            conditions=network.conditions,
            warnings=tuple(filter(None, map(self._carried_warning, network.warnings))),
            sections_by=network.sections_by,
            sections=tuple(map(self._section, network.sections)) if keeps_sections else (),
            rate_hz=network.rate_hz,
            same_model=network.same_model,
            timelines=self._timelines(network.timelines),
        )

    def _timelines(self, timelines: dict[str, Timeline] | None) -> dict[str, Timeline] | None:
        if timelines is None:
            return None
        return {self._text.name("subgraph", name): timeline for name, timeline in timelines.items()}

    def _section(self, section: SectionLayers) -> SectionLayers:
        # OTHER_SECTION is tidlperf's own name for the layers that no section holds, so it is not private.
        path = tuple(name if name == OTHER_SECTION else self._text.name("section", name) for name in section.path)
        return SectionLayers(path, self._text.name("subgraph", section.subgraph), section.layers)

    def _carried_warning(self, warning: Notice) -> Notice | None:
        """A clean copy of the warning if the ticket must carry it, and otherwise None.

        The receiver's analysis raises most warnings again. It cannot raise those about assigning tables to networks,
        because a ticket's tables come labelled.
        """
        names = warning.evidence.get("names")
        models = warning.evidence.get("models")
        if warning.code == "names-guessed" and isinstance(names, tuple):
            aliases = tuple(self._text.alias("network", str(name)) for name in names)
            return notice(Warn.NAMES_GUESSED, names=aliases)
        if warning.code == "model-unconfirmed" and isinstance(models, tuple):
            aliases = tuple(self._text.alias("network", str(name)) for name in models)
            return notice(Warn.MODEL_UNCONFIRMED_SEVERAL, models=aliases)
        if warning.code in _CARRIED_CODES:
            return Notice(code=warning.code, message=warning.message, severity=warning.severity)
        return None

    def _log(self, log: Log, name: str) -> Log:
        segments = tuple(LogSegment(tuple(map(self._table, segment.tables))) for segment in log.segments)
        return Log(Input(name, "trace", bytes=0, sha256=None), segments, self._facts(log.facts))

    def _facts(self, facts: Facts) -> Facts:
        return Facts(
            indicators=tuple(map(self._indicator, facts.indicators)),
            offloaded_nodes=facts.offloaded_nodes,
            total_nodes=facts.total_nodes,
            example_total_ms=facts.example_total_ms,
            example_offload_ms=facts.example_offload_ms,
            example_with_copies=facts.example_with_copies,
            core=facts.core,
            first_core=facts.first_core,
            loops=tuple(map(self._loop, facts.loops)),
            recording=facts.recording and self._recording(facts.recording),
        )

    def _indicator(self, indicator: Indicator) -> Indicator:
        """A clean copy of the indicator. It has no line number, since the original log is not sent."""
        value = indicator.value
        if indicator.kind in QUOTED_INDICATORS:  # the value is a whole line of the log, which may hold a name or a path
            value = self._text.error(value)
        return Indicator(indicator.kind, 0, value, indicator.count)

    def _bench(self, bench: Bench) -> Bench:
        failure = bench.failure
        return Bench(
            net_version=bench.net_version,
            board_versions=bench.board_versions,
            detector=bench.detector and self._level.keeps_architecture,  # being a detector is a fact of architecture
            real_inputs=bench.real_inputs,
            random_inputs=bench.random_inputs,
            load_us=bench.load_us,
            first_call_us=bench.first_call_us,
            failure=failure and BenchFailure(failure.cause, self._text.error(failure.detail)),
        )

    def _loop(self, loop: Loop) -> Loop:
        """A clean copy of the application's loop.

        A stage is named after the user's own code, and a call after a model's folder. So both names are always hidden.
        """
        calls = (
            TimedCall(
                name=call.name and self._text.alias("network", model_name(call.name) or call.name),
                ms=call.ms,
                ms_a_frame=call.ms_a_frame,
                count=call.count,
                per_second=call.per_second,
                each_ms=call.each_ms,
                load_ms=call.load_ms,
                first_ms=call.first_ms,
                copy_in_ms=call.copy_in_ms,
                on_c7x_ms=call.on_c7x_ms,
                copy_out_ms=call.copy_out_ms,
                ddr_mb=call.ddr_mb,
            )
            for call in loop.calls
        )
        stages = (
            Stage(self._text.alias("stage", stage.name), stage.ms, stage.waiting, stage.is_network)
            for stage in loop.stages
        )
        return Loop(
            source=loop.source,
            frame_ms=loop.frame_ms,
            frames=loop.frames,
            frame_given=loop.frame_given,
            traced=loop.traced,
            calls=tuple(calls),
            stages=tuple(stages),
            overlapping=loop.overlapping,
        )

    def _label(self, label: Label) -> Label:
        return Label(
            subgraph=self._text.name("subgraph", label.subgraph),
            network=label.network,
            last_frame=label.last_frame,
            broken=label.broken,
            calls_per_inference=label.calls_per_inference,
            mixed=label.mixed,
            frame=label.frame,
            frames_in_earlier_logs=label.frames_in_earlier_logs,
        )

    def _table(self, table: Table) -> Table:
        """A clean copy of the table, with no line number. Where the architecture is hidden, so are the layer types."""
        keeps_types = self._level.keeps_architecture
        kept_columns = [index for index, name in enumerate(table.columns) if keeps_types or name != "LayerType"]
        return Table(
            line=0,
            columns=tuple(self._column_name(table.columns[index]) for index in kept_columns),
            ids=table.ids,
            cells=table.cells[kept_columns],
            printed_sum=table.printed_sum,
            network_cycles=table.network_cycles,
            call_times=table.call_times,
            tsc_cycles=table.tsc_cycles,
            mean_time=table.mean_time,
            label=table.label and self._label(table.label),
        )

    def _column_name(self, name: str) -> str:
        """A column's name in the ticket. One that is not TI's gets an alias, if it may be private."""
        may_be_private = not self._level.keeps_names or self._text.secrets.occur_in(name)
        if name in KNOWN_COLUMNS or not may_be_private:
            return name
        return self._text.alias("column", name).replace("#", "")

    def _recording(self, recording: Recording) -> Recording:
        """A clean copy of what was recorded on the board. Free text is reduced to values that are known to be safe."""
        soc = find_soc(recording.soc)
        release = RELEASE_PATTERN.search(recording.sdk or "")
        variables = {
            name: value
            for name, value in recording.variables.items()
            if self._may_name_variable(name) and (_NUMBER.fullmatch(value) or find_soc(value))
        }
        # A library's name may be private. So only the known words in the names are sent, such as `onnxruntime`.
        library_words = (
            word for word in vocabulary.LIBRARY_NAME_PARTS if any(word in name.lower() for name in recording.libraries)
        )
        machine = None
        if recording.machine and self._level.keeps_names:
            machine = self._text.prose(recording.machine)
        return Recording(
            machine=machine,
            architecture=recording.architecture if recording.architecture in ("aarch64", "x86_64") else None,
            soc=soc.name if soc else None,
            c7x_mhz=recording.c7x_mhz,
            sdk=release[0] if release else None,
            cores=recording.cores,
            variables=variables,
            libraries=tuple(library_words),
            threads=tuple(self._thread(thread) for thread in recording.threads),
            busy_threads=recording.busy_threads,
            seconds=recording.seconds,
            exit_status=recording.exit_status,
            tracing_enabled=recording.tracing_enabled,
            stopped=recording.stopped,
            cpu_provider_first=recording.cpu_provider_first,
            loops=tuple(map(self._loop, recording.loops)),
            bench=recording.bench and self._bench(recording.bench),
        )

    def _may_name_variable(self, name: str) -> bool:
        """Whether the ticket may hold this environment variable's name.

        An unknown `TIDL_RT_*` variable is allowed only where names are kept, and only if nothing in it is private.
        """
        if name.lower() in vocabulary.ENVIRONMENT_VARIABLES:
            return True
        return self._level.keeps_names and bool(_RUNTIME_VARIABLE.fullmatch(name)) and self._text.prose(name) == name

    def _thread(self, thread: ThreadSample) -> ThreadSample:
        name = thread.name
        if name not in vocabulary.THREAD_NAMES:  # a thread is named for its command, which may be the user's own
            name = self._text.alias("thread", name)
        return ThreadSample(
            pid=thread.pid,
            tid=thread.tid,
            name=name,
            cpu_seconds=thread.cpu_seconds,
            wait_seconds=thread.wait_seconds,
            switches=thread.switches,
        )

    def _arm_profile(self, profile: ArmProfile) -> ArmProfile:
        """A clean copy of the runtime's profile. Only a node that ran on Arm keeps its operator."""
        nodes = []
        for node in profile.nodes:
            name = self._text.name("node", node.name)
            op = None
            if not node.offloaded:
                op = self._allowed_or_cleaned("op", node.op, vocabulary.OPERATORS)
            nodes.append(ProfiledNode(name, op, node.ms, node.offloaded))
        return ArmProfile(
            source=Input("arm-profile", "arm-profile", profile.source.bytes, None),
            calls=profile.calls,
            wall_ms=profile.wall_ms,
            nodes=tuple(nodes),
            arm_ms=profile.arm_ms,
            offloaded_ms=profile.offloaded_ms,
            copy_in_ms=profile.copy_in_ms,
            process_ms=profile.process_ms,
            copy_out_ms=profile.copy_out_ms,
            threads=profile.threads,
            working_threads=profile.working_threads,
        )

    def _model(self, model: Model) -> Model:
        subgraphs = tuple(
            ModelSubgraph(
                self._text.name("subgraph", subgraph.name),
                tuple(filter(None, map(self._layer, subgraph.layers))),
                subgraph.ids_checked,
                subgraph.multi_core,
            )
            for subgraph in model.subgraphs
        )
        # The names, sizes and hashes of the artifacts, except for the `*_tidl_io_1.bin` file.
        input_files = tuple(
            Input(self._file_name(file.name), file.kind, file.bytes, file.sha256)
            for file in model.inputs
            if file.kind != "io"
        )
        return Model(
            name=model.name,  # this is already a number such as `model 0`, and not the user's name
            subgraphs=subgraphs,
            partition=self._partition(model.partition),
            net_version=model.net_version,
            layer_source=model.layer_source,
            settings=self._settings(model.settings),
            suggestions=tuple(map(self._suggestion, model.suggestions)) if self._level.keeps_architecture else (),
            problems=tuple(Problem(self._file_name(problem.file), problem.cause) for problem in model.problems),
            inputs=input_files if self._level.keeps_names else (),  # a hash would identify a public model
        )

    def _file_name(self, path: str) -> str:
        return self._text.name("file", PurePath(path).name)

    def _layer(self, layer: ModelLayer) -> ModelLayer | None:
        """A clean copy of the layer.

        Where the architecture is hidden, only its id is kept. A layer that no trace times is then dropped, as None.
        """
        if not self._level.keeps_architecture:
            return None if layer.type in layer_types.NEVER_TIMED else ModelLayer(id=layer.id)
        return ModelLayer(
            id=layer.id,
            data_id=layer.data_id,
            name=self._text.layer_name(layer),
            type=self._allowed_or_cleaned("type", layer.type, vocabulary.LAYER_TYPES),
            activation=self._allowed_or_cleaned("activation", layer.activation, vocabulary.ACTIVATIONS),
            inputs=layer.inputs,
            input_shape=layer.input_shape,
            output_shape=layer.output_shape,
            kernel=layer.kernel,
            stride=layer.stride,
            dilation=layer.dilation,
            groups=layer.groups,
            in_channels=layer.in_channels,
            out_channels=layer.out_channels,
            pooling=layer.pooling,
            bits=layer.bits,
            weight_bits=layer.weight_bits,
            macs=layer.macs,
            position=layer.position,
            memory=layer.memory,
            estimate=self._estimate(layer.estimate) if layer.estimate else None,
            onnx_nodes=layer.onnx_nodes and tuple(self._text.name("node", node) for node in layer.onnx_nodes),
            onnx_node=layer.onnx_node and self._text.name("node", layer.onnx_node),
        )

    def _estimate(self, estimate: Estimate) -> Estimate:
        return Estimate(
            cycles=estimate.cycles,
            input_bytes=estimate.input_bytes,
            output_bytes=estimate.output_bytes,
            weight_bytes=estimate.weight_bytes,
            weight_memory=estimate.weight_memory,
            ddr_mb=estimate.ddr_mb,
            transfer_cycles=estimate.transfer_cycles,
        )

    def _partition(self, partition: Partition) -> Partition:
        """A clean copy of which nodes were offloaded. Without the architecture, the nodes themselves are left out."""
        offloaded = {index for indices in partition.offloaded or () for index in indices}
        nodes = partition.nodes if self._level.keeps_architecture else ()
        on_arm = partition.on_arm if self._level.keeps_architecture else ()
        return Partition(
            offloaded=partition.offloaded,
            nodes=tuple(self._node(node, is_on_arm=node.index not in offloaded) for node in nodes),
            on_arm=tuple(self._node(node, is_on_arm=True) for node in on_arm),
            names=tuple(self._text.name("subgraph", name) for name in partition.names),
            node_count=partition.node_count or len(partition.nodes) or None,
        )

    def _node(self, node: Node, *, is_on_arm: bool) -> Node:
        """A clean copy of the node. The compiler's note is kept only for a node on Arm, where it says why."""
        reason = reason_of(node.note) if is_on_arm else None
        return Node(
            node.index,
            node.name and self._text.name("node", node.name),
            self._allowed_or_cleaned("op", node.op, vocabulary.OPERATORS),
            node.inputs,
            self._text.diagnostic(reason) if reason else None,
        )

    def _suggestion(self, suggestion: Suggestion) -> Suggestion:
        kind = self._allowed_or_cleaned("type", suggestion.type, vocabulary.LAYER_TYPES)
        return Suggestion(kind or "", self._text.suggestion(suggestion.text))

    def _settings(self, settings: Sequence[Setting]) -> tuple[Setting, ...]:
        """The settings that are safe to send, cleaned.

        A setting's `listed` flag says that its file lists every compile option. If one of those options is dropped
        here, that is no longer true, so the flag is cleared on all the others.
        """
        # Several files may hold a benchmark's figures, such as accuracy. The analysis uses only one, so send only that.
        used_evaluation = evaluation.evaluation_in(settings)
        kept = []
        list_is_complete = True
        for setting in settings:
            is_from_used_file = used_evaluation is not None and setting.file == used_evaluation.file
            if evaluation.is_evaluation_key(setting.key) and not is_from_used_file:
                continue
            if clean := self._setting(setting):
                kept.append(replace(clean, file="result.yaml") if is_from_used_file else clean)
            # `option_name` is None for a setting that is no compile option.
            elif setting.listed and option_name(setting):
                list_is_complete = False
        return tuple(replace(setting, listed=setting.listed and list_is_complete) for setting in kept)

    def _setting(self, setting: Setting) -> Setting | None:
        """A clean copy of the setting, or None if its key or its value may be private."""
        key, value = setting.key, setting.value
        if not self._may_name_setting(key):
            return None
        if config.takes_name_list(key):
            value = ", ".join(self._listed_name(key, part.strip()) for part in value.split(","))
        elif key not in config.KNOWN_KEYS:
            if not options.is_value_safe(key, value, self._text):
                return None
        elif not (
            _NUMBER.fullmatch(value) or RELEASE_PATTERN.fullmatch(value) or find_soc(value) or value in _SESSIONS
        ):
            return None  # a known key should hold a number, a release, a SoC or a runtime, and not free text
        return Setting(setting.kind, key, value, f"{setting.kind} config", setting.listed)

    def _may_name_setting(self, key: str) -> bool:
        """Whether the ticket may hold a setting with this key."""
        if metric := evaluation.metric_of(key):  # an accuracy figure would identify a public model
            return self._level.keeps_names and metric in evaluation.METRIC_NAMES
        if key == "perfsim_ddr_transfer_mb":
            # The compiler's total of DDR traffic may include an absurd figure. Only the layers' estimates reveal that.
            return self._level.keeps_architecture
        if not self._level.keeps_architecture:  # lists of layers and a detector's settings show the architecture
            return key in config.KNOWN_KEYS and not config.takes_name_list(key) and key not in _DETECTION_KEYS
        is_ti_option = key in config.KNOWN_OPTIONS or config.has_group_prefix(key)
        return key in config.KNOWN_KEYS or (is_ti_option and options.is_key_safe(key, self._text))

    def _listed_name(self, key: str, name: str) -> str:
        """The ticket's form of one name in the list under `key`. A standard operator in a deny list stays as it is."""
        if not name or (key in config.OPERATOR_LISTS and name.lower() in vocabulary.OPERATORS):
            return name
        return self._text.name(config.kind_of_names(key), name)
