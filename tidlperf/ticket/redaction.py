"""Maps an analysis's inputs to clean ones, to be analyzed again.

Each value is rebuilt from fields named here, so a field added later stays behind until someone allows it.
"""

import re
from collections.abc import Iterable
from pathlib import PurePath

from tidlperf import layer_types
from tidlperf.analysis.call.arm import reason_of
from tidlperf.analysis.inputs import Inputs, SentNetwork, SentSection
from tidlperf.analysis.options import Options
from tidlperf.analysis.sections.outline import OTHER
from tidlperf.files import Input
from tidlperf.model.config import KNOWN_KEYS, NAME_LIST_KEYS
from tidlperf.model.names import best_name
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
from tidlperf.result.notice import Code, Notice
from tidlperf.result.warnings import Warn, notice
from tidlperf.socs import find_soc, part_name
from tidlperf.ticket import places, privacy, vocabulary
from tidlperf.ticket.levels import Level
from tidlperf.trace.header import KNOWN_COLUMNS
from tidlperf.trace.recording import Recording, ThreadSample
from tidlperf.trace.types import ArmProfile, Facts, Label, Log, ProfiledNode, Sign, Stretch, Table

_NUMBER = re.compile(r"-?[0-9]{1,12}(?:[._,][0-9]{1,12}){0,2}|True|False")
RELEASE = re.compile(r"[0-9]{1,2}(?:[._][0-9]{1,2}){1,3}")
_RUNTIME_VARIABLE = re.compile(r"TIDL_RT_[A-Z_]{1,40}")
_WORD = re.compile(r"[^\s,:;()\[\]'\"=]+")
_PLAIN_FIGURE = re.compile(r"[-<>]*|[0-9]{1,3}(?:x[0-9]{1,3})*")
_SESSIONS = ("onnxrt", "tflitert", "tvmdlr", "tvmrt", "tidlrt")
_DETECTION_KEYS = ("meta_arch_type", "metaArchType", "confidence_threshold", "top_k", "keep_top_k")
# Their sentences hold no text of the user's.
_CARRIED_CODES: tuple[Code, ...] = ("split-guessed", "split-slipped", "subgraph-missing")


class Redactor:
    def __init__(
        self, inputs: Inputs, level: Level, paths: Iterable[str], people: Iterable[str], sections: Iterable[str]
    ) -> None:
        self.level = level
        self.key: dict[str, str] = {}  # alias to original
        self._aliases: dict[str, dict[str, str]] = {}
        self._names = privacy.model_names(inputs) | frozenset(sections)
        self._shown_names: dict[str, str] = {}  # the model's own layers as reports name them, with their aliases
        self._earlier_networks = {network.name for network in inputs.sent or ()}
        self._pieces = privacy.NamePieces(() if level.keeps_names else self._names)
        found_people, folders = privacy.people_and_folders(inputs, paths)
        self._people = {*people, *found_people} - vocabulary.COMMON_ACCOUNTS
        if level.keeps_names:
            # A folder may well be named for the model, whose names stay at this level.
            folders = privacy.Secrets(folders).without(map(places.without_places, self._names))
            self.secrets = privacy.Secrets({*people, *found_people, *folders})
        else:
            stems = {PurePath(path).stem for path in folders}
            self.secrets = privacy.Secrets({*people, *found_people, *folders, *stems, *self._names})

    def name(self, kind: str, text: str) -> str:
        if self.level.keeps_names:
            clean = self.secrets.replaced(places.without_homes(text), {})
            # Two subgraphs, or two sections, must not end up with one name.
            return clean if clean == text or kind not in ("subgraph", "section") else self._alias(kind, text)
        return self._alias(kind, text)

    def _alias(self, kind: str, text: str) -> str:
        """Numbered in the order met: the hash of a common name could be guessed."""
        own = self._aliases.setdefault(kind, {})
        if text not in own:
            own[text] = f"{kind}#{len(own) + 1}"
            self.key[own[text]] = text
        return own[text]

    def prose(self, text: str) -> str:
        """The user's own words, less what is known to be private."""
        aliases = {original: alias for alias, original in self.key.items()} | self._aliases.get("tensor", {})
        # Whole names first: two that differ only in punctuation are different things.
        text = places.PROSE_WORD.sub(lambda word: self._quoted(word[0], aliases), text)
        text = self.secrets.replaced(places.cleaned_prose(text, self._is_name), aliases)
        return places.PROSE_WORD.sub(lambda word: places.REMOVED if self._is_private(word[0]) else word[0], text)

    def _quoted(self, word: str, aliases: dict[str, str]) -> str:
        """A name's alias. A piece of a name gets one too, if only one section or layer can be meant."""
        if word in aliases and not word.isalnum():
            return aliases[word]
        if word in self._earlier_networks:  # its number may now be another network's
            return places.REMOVED
        if not self._pieces.is_piece(word):
            return word
        sections = {alias for name, alias in self._aliases.get("section", {}).items() if name.endswith(f"/{word}")}
        meant = sections or {alias for name, alias in self._shown_names.items() if f"/{word}/" in f"/{name}/"}
        return meant.pop() if len(meant) == 1 else places.REMOVED

    def _is_private(self, word: str) -> bool:
        """A user called `max` is no secret in a report, but is one in the user's own words."""
        return word in self._people or self._pieces.shares_a_word(word)

    def _is_name(self, text: str) -> bool:
        """Reports shorten names, so users quote their ends."""
        return text in self._names or (self.level.keeps_names and any(name.endswith(text) for name in self._names))

    def diagnostic(self, text: str) -> str:
        """TI's words about a layer, which quote names. Past `paths`, only known words and small figures stay."""
        if self.level.keeps_names:
            return self.prose(text)

        def word(match: re.Match[str]) -> str:
            bare = match[0].rstrip(".")
            parts = re.sub(r"^TIDL_|(?<=\w)Layer$", "", bare).lower().split("/")
            known = all(part in vocabulary.DIAGNOSTICS for part in parts)
            if known or (_PLAIN_FIGURE.fullmatch(bare) and (bare not in self._names or len(bare) < 2)):
                return match[0]
            return self._alias("tensor", bare) if bare in self._names else "..."

        return _WORD.sub(word, text[:1000])

    def _known(self, kind: str, text: str | None, allowed: Iterable[str]) -> str | None:
        if text is None or not self.level.keeps_architecture:
            return None
        return text if text.lower() in allowed else self.name(kind, text)

    def inputs(self, inputs: Inputs) -> Inputs:
        models = tuple(map(self._model, inputs.models))
        logs, given = inputs.logs, inputs.options
        names = ["trace.txt"] if len(logs) == 1 else [f"trace-{number}.txt" for number in range(1, len(logs) + 1)]
        networks = inputs.sent or ()
        for network in networks:  # before any warning names them, so that they are numbered as in the report
            self._alias("network", network.name)
        return Inputs(
            logs=tuple(map(self._log, logs, names)),
            models=models,
            config=self._model(inputs.config),
            profile=inputs.profile and self._profile(inputs.profile),
            options=Options(
                soc=part_name(given.soc),
                clock_mhz=given.clock_mhz,
                warmup=given.warmup,
                budget_ms=given.budget_ms,
                wall_ms=given.wall_ms,
            ),
            sent=tuple(self._network(network, [own.folder for own in networks]) for network in networks),
        )

    def _network(self, network: SentNetwork, folders: list[str | None]) -> SentNetwork:
        """Its name is a folder's, so it is hidden at every level. Its tree of modules is part of its architecture."""
        sections_go = self.level.keeps_architecture or network.sections_by == "user"
        return SentNetwork(
            name=self._alias("network", network.name),
            group=network.group,
            folder=network.folder and f"folder {folders.index(network.folder)}",
            model=network.model,
            calls=network.calls,
            facts=network.facts and self._facts(network.facts),
            conditions=network.conditions,
            warnings=tuple(filter(None, map(self._doubt, network.warnings))),
            sections_by=network.sections_by,
            sections=tuple(map(self._section, network.sections)) if sections_go else (),
        )

    def _section(self, section: SentSection) -> SentSection:
        path = tuple(name if name == OTHER else self.name("section", name) for name in section.path)
        return SentSection(path, self.name("subgraph", section.subgraph), section.layers)

    def _doubt(self, item: Notice) -> Notice | None:
        """The warnings that a ticket's labelled tables would not raise again."""
        names, models = item.evidence.get("names"), item.evidence.get("models")
        if item.code == "names-guessed" and isinstance(names, tuple):
            return notice(Warn.NAMES_GUESSED, names=tuple(self._alias("network", str(name)) for name in names))
        if item.code == "model-unconfirmed" and isinstance(models, tuple):
            return notice(
                Warn.MODEL_UNCONFIRMED_SEVERAL, models=tuple(self._alias("network", str(name)) for name in models)
            )
        return (
            Notice(code=item.code, message=item.message, severity=item.severity)
            if item.code in _CARRIED_CODES
            else None
        )

    def _log(self, log: Log, name: str) -> Log:
        stretches = tuple(Stretch(tuple(map(self._table, stretch.tables))) for stretch in log.stretches)
        return Log(Input(name, "trace", 0, None), stretches, self._facts(log.facts))

    def _facts(self, facts: Facts) -> Facts:
        return Facts(
            # Line numbers are of the original log, which does not go.
            signs=tuple(Sign(sign.kind, 0, sign.value, sign.count) for sign in facts.signs),
            offloaded_nodes=facts.offloaded_nodes,
            total_nodes=facts.total_nodes,
            example_total_ms=facts.example_total_ms,
            example_offload_ms=facts.example_offload_ms,
            example_with_copies=facts.example_with_copies,
            recording=facts.recording and self._recording(facts.recording),
        )

    def _label(self, label: Label) -> Label:
        return Label(
            subgraph=self.name("subgraph", label.subgraph),
            network=label.network,
            last_frame=label.last_frame,
            broken=label.broken,
            calls_per_inference=label.calls_per_inference,
            mixed=label.mixed,
        )

    def _table(self, table: Table) -> Table:
        kept = [i for i, name in enumerate(table.columns) if self.level.keeps_architecture or name != "LayerType"]
        return Table(
            line=0,
            columns=tuple(self._column(table.columns[index]) for index in kept),
            ids=table.ids,
            cells=table.cells[kept],
            printed_sum=table.printed_sum,
            network_cycles=table.network_cycles,
            call=table.call,
            tsc_cycles=table.tsc_cycles,
            mean=table.mean,
            label=table.label and self._label(table.label),
        )

    def _column(self, name: str) -> str:
        private = not self.level.keeps_names or next(self.secrets.spans(name), None)
        return self._alias("column", name).replace("#", "") if private and name not in KNOWN_COLUMNS else name

    def _recording(self, recording: Recording) -> Recording:
        soc, release = find_soc(recording.soc), RELEASE.search(recording.sdk or "")
        variables = {
            name: value
            for name, value in recording.variables.items()
            if self._may_name_variable(name) and (_NUMBER.fullmatch(value) or find_soc(value))
        }
        marks = (mark for mark in vocabulary.LIBRARY_MARKS if any(mark in name.lower() for name in recording.libraries))
        return Recording(
            machine=self.prose(recording.machine) if recording.machine and self.level.keeps_names else None,
            architecture=recording.architecture if recording.architecture in ("aarch64", "x86_64") else None,
            soc=soc.name if soc else None,
            c7x_mhz=recording.c7x_mhz,
            sdk=release[0] if release else None,
            cores=recording.cores,
            variables=variables,
            libraries=tuple(marks),
            threads=tuple(self._thread(thread) for thread in recording.threads),
            busy_threads=recording.busy_threads,
            seconds=recording.seconds,
            exit_status=recording.exit_status,
            tracing_enabled=recording.tracing_enabled,
            stopped=recording.stopped,
        )

    def _may_name_variable(self, name: str) -> bool:
        if name.lower() in vocabulary.VARIABLES:
            return True
        return self.level.keeps_names and bool(_RUNTIME_VARIABLE.fullmatch(name)) and self.prose(name) == name

    def _thread(self, thread: ThreadSample) -> ThreadSample:
        # A thread is named for its command.
        name = thread.name if thread.name in vocabulary.THREAD_NAMES else self._alias("thread", thread.name)
        return ThreadSample(
            pid=thread.pid,
            tid=thread.tid,
            name=name,
            cpu_seconds=thread.cpu_seconds,
            wait_seconds=thread.wait_seconds,
            switches=thread.switches,
        )

    def _profile(self, profile: ArmProfile) -> ArmProfile:
        nodes = tuple(
            ProfiledNode(
                self.name("node", n.name),
                None if n.offloaded else self._known("op", n.op, vocabulary.OPERATORS),
                n.ms,
                n.offloaded,
            )
            for n in profile.nodes
        )
        return ArmProfile(
            source=Input("arm-profile", "arm-profile", profile.source.bytes, None),
            calls=profile.calls,
            wall_ms=profile.wall_ms,
            nodes=nodes,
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
                self.name("subgraph", s.name),
                tuple(filter(None, map(self._layer, s.layers))),
                s.ids_checked,
                s.multi_core,
            )
            for s in model.subgraphs
        )
        described = tuple(Input(self._file(item.name), item.kind, item.bytes, item.sha256) for item in model.inputs)
        return Model(
            name=model.name,  # `contents_of` has numbered them
            subgraphs=subgraphs,
            partition=self._partition(model.partition),
            settings=tuple(filter(None, map(self._setting, model.settings))),
            suggestions=tuple(map(self._suggestion, model.suggestions)) if self.level.keeps_architecture else (),
            problems=tuple(Problem(self._file(problem.file), problem.cause) for problem in model.problems),
            inputs=described if self.level.keeps_names else (),  # a hash would tell a public model
        )

    def _file(self, path: str) -> str:
        return self.name("file", PurePath(path).name)

    def _layer(self, layer: ModelLayer) -> ModelLayer | None:
        if not self.level.keeps_architecture:
            return None if layer.type in layer_types.NEVER_TIMED else ModelLayer(id=layer.id)
        estimate, name = layer.estimate, layer.name and self.name("tensor", layer.name)
        if name and layer.type not in layer_types.ADDED_BY_TIDL:
            self._shown_names[best_name(layer)] = name
        return ModelLayer(
            id=layer.id,
            data_id=layer.data_id,
            name=name,
            type=self._known("type", layer.type, {name.lower() for name in layer_types.TYPE_NAMES}),
            activation=self._known("activation", layer.activation, vocabulary.ACTIVATIONS),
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
            estimate=estimate
            and Estimate(
                estimate.cycles,
                estimate.input_bytes,
                estimate.output_bytes,
                estimate.weight_bytes,
                estimate.weight_memory,
            ),
            onnx_nodes=layer.onnx_nodes and tuple(self.name("node", node) for node in layer.onnx_nodes),
            onnx_node=layer.onnx_node and self.name("node", layer.onnx_node),
        )

    def _partition(self, partition: Partition) -> Partition:
        offloaded = {index for indices in partition.offloaded or () for index in indices}
        nodes, on_arm = (partition.nodes, partition.on_arm) if self.level.keeps_architecture else ((), ())
        return Partition(
            partition.offloaded,
            nodes=tuple(self._node(node, stays=node.index not in offloaded) for node in nodes),
            on_arm=tuple(self._node(node, stays=True) for node in on_arm),
            names=tuple(self.name("subgraph", name) for name in partition.names),
            node_count=partition.node_count or len(partition.nodes) or None,
        )

    def _node(self, node: Node, *, stays: bool) -> Node:
        return Node(
            node.index,
            node.name and self.name("node", node.name),
            self._known("op", node.op, vocabulary.OPERATORS),
            node.inputs,
            self.diagnostic(reason) if stays and (reason := reason_of(node.note)) else None,
        )

    def _suggestion(self, suggestion: Suggestion) -> Suggestion:
        first, _, rest = suggestion.text.partition(" ")
        named = first in self._names or not (first.isalpha() or self.level.keeps_names)
        text = f"{self.name('tensor', first)} {self.diagnostic(rest)}" if named else self.diagnostic(suggestion.text)
        return Suggestion(
            self._known("type", suggestion.type, {name.lower() for name in layer_types.TYPE_NAMES}) or "", text
        )

    def _setting(self, setting: Setting) -> Setting | None:
        key, value = setting.key, setting.value
        if key not in KNOWN_KEYS or (not self.level.keeps_architecture and key in (*NAME_LIST_KEYS, *_DETECTION_KEYS)):
            return None
        if key in NAME_LIST_KEYS:
            kind = "node" if key.startswith("deny") else "tensor"
            value = ", ".join(self._known(kind, part.strip(), vocabulary.OPERATORS) or "" for part in value.split(","))
        elif not (_NUMBER.fullmatch(value) or RELEASE.fullmatch(value) or find_soc(value) or value in _SESSIONS):
            return None
        return Setting(setting.kind, key, value, f"{setting.kind} config")
