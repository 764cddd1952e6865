"""The runtime's files on the whole model: `allowedNode.txt`, `onnxrtMetaData.txt` and `graphvizInfo.txt`."""

import re

from tidlperf.model.types import FormatError, Node, Partition

_NODE = re.compile(r"([0-9]{1,7}) (.{0,2000}?) ?(\S{1,200}) outputAdjNodes ")
_INPUTS = re.compile(r" inputAdjNodes ([0-9]{1,5}) ")


def read_allowed_nodes(text: str) -> tuple[tuple[int, ...], ...]:
    """The indices of each subgraph's nodes, from `allowedNode.txt`.

    The file is a list of numbers: the count of subgraphs, and then for each its count of nodes and their indices.
    """
    words = text.split()
    if not words or not all(word.isascii() and word.isdigit() and len(word) < 9 for word in words):
        raise FormatError("it is not a list of numbers")
    subgraph_count, *numbers = map(int, words)
    subgraphs = []
    start = 0  # where the next subgraph's count of nodes stands
    for _ in range(subgraph_count):
        if start >= len(numbers) or start + numbers[start] >= len(numbers):
            raise FormatError("it ends before its last subgraph does")
        end = start + 1 + numbers[start]
        subgraphs.append(tuple(numbers[start + 1 : end]))
        start = end
    return tuple(subgraphs)


def read_metadata(text: str) -> Partition:
    """The subgraphs' names and tensors, and the number of original nodes, from `onnxrtMetaData.txt`.

    A subgraph's lines read `<number>:<key>=<value>`. The last value of a key wins.
    """

    def by_subgraph(key: str) -> dict[int, str]:
        lines = re.findall(rf"^([0-9]{{1,4}}):{key}=(.*)$", text, re.MULTILINE)
        return {int(number): value.strip() for number, value in lines}

    def tensors(key: str) -> tuple[tuple[str, ...], ...]:
        """For each subgraph, the tensor names in its comma-separated value of `key`."""
        listed = by_subgraph(key)
        of_each_subgraph = []
        for number in sorted(names):
            parts = [part.strip() for part in listed.get(number, "").split(",")]
            of_each_subgraph.append(tuple(part for part in parts if part))
        return tuple(of_each_subgraph)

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
    """The original model's nodes in `graphvizInfo.txt`, each with its inputs and the importer's note on it.

    A line reads `<index> <name> <op> outputAdjNodes <n> <ids> inputAdjNodes <n> <ids> ... diagInfo <note>`.
    """
    nodes = {}
    for line in text.split("\n"):
        if not (head := _NODE.match(line)):
            continue
        index, name, op = head.groups()
        edges, _, note = line[head.end() :].partition(" diagInfo")
        edges = f" {edges} "
        inputs: list[str] = []
        if heading := _INPUTS.search(edges):
            input_count = int(heading[1])
            inputs = edges[heading.end() :].split()[:input_count]
        # Only numbers are node indices. A tensor's name may stand in their place.
        sources = tuple(int(word) for word in inputs if word.isascii() and word.isdigit() and len(word) < 8)
        nodes[int(index)] = Node(int(index), name or None, op, sources, note.strip() or None)
    if not nodes:
        raise FormatError("it has no nodes")
    return tuple(nodes.values())
