"""TVM's `deploy_graph.json`, which lists TIDL's subgraphs and the nodes that run outside them."""

import json
import re

from tidlperf.model.types import FormatError, Node, Partition

_SUBGRAPH = re.compile(r"(?:\w+_)?tidl_(?:main_)?([0-9]{1,4})")
_ADDED_BY_TVM = re.compile(r"^(?:tvmgen_[a-z0-9]+_)?(?:fused_)?|(?:_[0-9]+)+$")
_OUTSIDE = "not offloaded by TVM"


def read_tvm_graph(text: str) -> Partition:
    """Which nodes of a TVM model are offloaded. Each TIDL subgraph is a single node, named like `tidl_0`."""
    nodes = []
    subgraphs = {}
    try:
        for index, entry in enumerate(json.loads(text)["nodes"]):
            if entry["op"] != "tvm_op":  # an input or a weight
                continue
            name = str(entry["name"])
            inputs = tuple(int(source[0]) for source in entry.get("inputs", ()))
            function = str(entry.get("attrs", {}).get("func_name", name))
            if subgraph := _SUBGRAPH.fullmatch(function) or _SUBGRAPH.fullmatch(name):
                subgraphs[f"subgraph{subgraph[1]}"] = (index,)
            op = _ADDED_BY_TVM.sub("", name) or None
            # Every node gets the note, which only counts for those that are not among the offloaded ones.
            nodes.append(Node(index, name, op, inputs, note=_OUTSIDE))
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise FormatError("it is not a TVM graph") from None
    if not nodes:
        raise FormatError("it has no nodes")
    return Partition(offloaded=tuple(subgraphs.values()), names=tuple(subgraphs), nodes=tuple(nodes))
