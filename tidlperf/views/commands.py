"""The commands that a report offers to paste: a ticket about its questions, and a bench of a new build."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath, PureWindowsPath

from tidlperf.messages import Audience
from tidlperf.model.package import without_package_suffix
from tidlperf.profile.result import MEDIAN, Finding, Goal, Result
from tidlperf.units import layer_list
from tidlperf.views.document import PLACEHOLDER_SSH_HOST, Code, Line, View

_MOST_LAYERS_OF_A_FINDING = 3
_MOST_LAYERS_IN_A_NOTE = 6
_WIDTH = 78  # of a line of a command
_LAYER_FILES = ("layer_info", "netlog", "graph")
_TO_FILL_IN = "/path/to"
_HOME_PARENTS = {"home", "Users"}  # the folders that hold users' home folders
_INPUTS_WITHOUT_A_PATH = ("standard input", "pasted text", "open file")


def bench_command(result: Result, network: int, view: View) -> str:
    """The command that benches a network's model, and a new build in a folder beside it, with the report's budget.

    Output that may be passed on names neither the user's folders nor their board.
    """
    folder = _model_folder(result, network)
    new_folder = folder.parent / f"{without_package_suffix(folder.name)}-new"
    is_for_own_terminal = view.may_name_local_paths
    arguments = [[_as_argument(path, with_folders=is_for_own_terminal)] for path in (folder, new_folder)]
    if view.ssh_host:
        arguments.append(["--ssh", view.ssh_host if is_for_own_terminal else PLACEHOLDER_SSH_HOST])
    if result.sole_profile:  # a budget that several networks share does not apply to one of them
        arguments += _budget_arguments(result.goal)
    return _in_lines("tidlperf bench", arguments)


def _in_lines(command: str, arguments: Iterable[list[str]]) -> str:
    """The command for a shell, continued over as many lines as it needs. An option stays with its value."""
    lines = [command]
    for words in arguments:
        text = shlex.join(words)
        if len(lines[-1] + text) < _WIDTH:
            lines[-1] += f" {text}"
        else:
            lines[-1] += " \\"
            lines.append(f"  {text}")
    return "\n".join(lines)


def _model_folder(result: Result, network: int) -> PurePath:
    """The folder that has a network's artifacts, as it was typed. Where that is not known, the network's name."""
    name = result.profiles[network].name
    folders = _artifact_folders(result)
    if not result.sole_profile:  # of several networks' folders, keep those whose path has this network's name
        folders = [folder for folder in folders if name in folder.parts]
    if not (folders and folders[0].name):
        return PurePath(name)
    folder = folders[0]
    # In `MODEL/artifacts`, the model's folder is the parent, provided that the path names it.
    is_in_a_work_folder = folder.name == "artifacts" and folder.parent.name not in ("", "..")
    return folder.parent if is_in_a_work_folder else folder


def _artifact_folders(result: Result) -> list[PurePath]:
    """The folders that the layers' files were read from. For the compiler's `tempDir`, its parent is given."""
    parents = [PurePath(file.name).parent for file in result.inputs if file.kind in _LAYER_FILES]
    return list(dict.fromkeys(folder.parent if folder.name == "tempDir" else folder for folder in parents))


def _budget_arguments(goal: Goal) -> Iterator[list[str]]:
    if goal.fps:
        yield ["--fps", f"{goal.fps:g}"]
    elif goal.budget_ms:
        yield ["--budget-ms", f"{goal.budget_ms:g}"]
    # A report from an older release may use the median unasked. That is no longer the default, so it is passed too.
    if goal.budget_ms and (goal.percentile_named or goal.percentile == MEDIAN):
        yield ["--percentile", f"{goal.percentile:g}"]


def _as_argument(path: PurePath, *, with_folders: bool) -> str:
    """A path as a command takes it. Without `with_folders`, it shows none of the user's own folders."""
    text = str(path) if with_folders else _without_own_folders(path)
    return f"./{text}" if text.startswith("-") else text  # a leading dash would read as an option


def ticket_command(result: Result, questions: Sequence[Finding], view: View) -> list[Line | Code]:
    """The command that makes a ticket about these questions, ready to paste. Empty if none is worth asking."""
    asked = [finding for finding in questions if finding.advises_ticket]
    if not asked:
        return []
    labels = list(
        dict.fromkeys(result.label_of(key) for finding in asked for key in finding.keys[:_MOST_LAYERS_OF_A_FINDING])
    )
    if labels:
        verb = "is" if len(labels) == 1 else "are"
        note = f"Why {verb} {layer_list(labels[:_MOST_LAYERS_IN_A_NOTE])} slow?"
    else:
        note = f"{asked[0].title}?"
    if view.audience is Audience.PYTHON:
        return [Code(f"report.ticket(note={note!r})")]
    command = _in_lines(
        "tidlperf ticket", [*_ticket_arguments(result, with_folders=view.may_name_local_paths), ["--note", note]]
    )
    if f"{_TO_FILL_IN}/" in command:
        return [Code(command), Line(f"Replace {_TO_FILL_IN} with the folder that has each file.", "dim")]
    return [Code(command)]


def _without_own_folders(path: PurePath) -> str:
    """A path that is safe to pass on.

    It stays as it was typed, unless it is absolute or goes through a home folder. Then it is `/path/to/NAME`.
    """
    parsed = PureWindowsPath(path)  # on any system, this class parses both kinds of slash, and drive letters
    shows_own_folders = parsed.anchor or str(path).startswith("~") or _HOME_PARENTS & set(parsed.parts)
    if not shows_own_folders:
        return str(path)
    is_a_home = parsed.parent.name in _HOME_PARENTS  # a home folder's name is the user's name
    name = "folder" if is_a_home else parsed.name
    return f"{_TO_FILL_IN}/{name}"


def _ticket_arguments(result: Result, *, with_folders: bool) -> Iterator[list[str]]:
    """The arguments that give this report again, each option in one list with its value."""
    yield from _file_arguments(result, with_folders=with_folders)
    call = result.sole_profile.call if result.sole_profile else None
    if call and call.wall_source == "option":
        yield ["--wall-ms", f"{call.wall_ms:g}"]
    yield from _budget_arguments(result.goal)
    if result.soc and result.soc.source == "option":
        yield ["--soc", result.soc.name]
    if result.clock.source == "option":
        yield ["--clock-mhz", f"{result.clock.mhz:g}"]


def _file_arguments(result: Result, *, with_folders: bool) -> Iterator[list[str]]:
    """The arguments that name the report's files. Without `with_folders`, they show none of the user's own folders."""
    traces = [
        PurePath(file.name)
        for file in result.inputs
        if file.kind == "trace" and file.name not in _INPUTS_WITHOUT_A_PATH
    ]
    for trace in traces:
        yield [_as_argument(trace, with_folders=with_folders)]
    if result.origin.measured and not traces:
        yield ["TRACE"]  # a placeholder, since no trace's path is known
    searched = set()  # the folders whose configs --model finds by itself
    for model in _artifact_folders(result):
        yield ["--model", _as_argument(model, with_folders=with_folders)]
        searched |= {model, model / "tempDir"}
        if model.name == "artifacts":
            searched.add(model.parent)
    configs = [PurePath(file.name) for file in result.inputs if file.kind == "config"]
    for config in configs:
        if config.parent not in searched:
            yield ["--config", _as_argument(config, with_folders=with_folders)]
    by_kind = {file.kind: PurePath(file.name) for file in result.inputs}
    for kind in ("onnx", "arm-profile"):
        if kind in by_kind:
            yield [f"--{kind}", _as_argument(by_kind[kind], with_folders=with_folders)]
