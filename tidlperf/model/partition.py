"""The runtime's files on the whole model: `allowedNode.txt`, `onnxrtMetaData.txt` and `graphvizInfo.txt`."""

import re

from tidlperf.model.types import FormatError, Node, Partition

_NODE = re.compile(r"([0-9]{1,7}) (.{0,2000}?) ?(\S{1,200}) outputAdjNodes ")
_INPUTS = re.compile(r" inputAdjNodes ([0-9]{1,5}) ")


def read_allowed_nodes(text: str) -> tuple[tuple[int, ...], ...]:
    words = text.split()
    if not words or not all(word.isascii() and word.isdigit() and len(word) < 9 for word in words):
        raise FormatError("it is not a list of numbers")
    numbers = list(map(int, words))
    subgraphs, at = [], 1
    for _ in range(numbers[0]):
        if at >= len(numbers) or at + numbers[at] >= len(numbers):
            raise FormatError("it ends before its last subgraph does")
        subgraphs.append(tuple(numbers[at + 1 : at + 1 + numbers[at]]))
        at += 1 + numbers[at]
    return tuple(subgraphs)


def read_metadata(text: str) -> Partition:
    """The subgraphs' names and tensors, and the number of original nodes. The last value of a key wins."""

    def by_subgraph(key: str) -> dict[int, str]:
        found = re.findall(rf"^([0-9]{{1,4}}):{key}=(.*)$", text, re.MULTILINE)
        return {int(number): value.strip() for number, value in found}

    def tensors(key: str) -> tuple[tuple[str, ...], ...]:
        listed = by_subgraph(key)
        return tuple(tuple(filter(None, map(str.strip, listed.get(number, "").split(",")))) for number in sorted(names))

    names = by_subgraph("subGraphName")
    counts = re.findall(r"^numGraphNodes=([0-9]{1,7})\s", text + "\n", re.MULTILINE)
    if not names and not counts:
        raise FormatError("it names no subgraph")
    return Partition(
        names=tuple(names[number] for number in sorted(names)),
        node_count=int(counts[-1]) if counts else None,
        input_tensors=tensors("inDataNames"),
        output_tensors=tensors("outDataNames"),
    )


def read_nodes(text: str) -> tuple[Node, ...]:
    nodes = {}
    for line in text.split("\n"):
        if not (head := _NODE.match(line)):
            continue
        wiring, _, note = line[head.end() :].partition(" diagInfo")
        inputs: list[str] = []
        if listed := _INPUTS.search(f" {wiring} "):
            inputs = f" {wiring} "[listed.end() :].split()[: int(listed[1])]
        sources = tuple(int(word) for word in inputs if word.isascii() and word.isdigit() and len(word) < 8)
        nodes[int(head[1])] = Node(int(head[1]), head[2] or None, head[3], sources, note.strip() or None)
    if not nodes:
        raise FormatError("it has no nodes")
    return tuple(nodes.values())
