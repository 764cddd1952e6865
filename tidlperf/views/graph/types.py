"""What a graph shows, before it has colours or words."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from tidlperf.model.types import Shape
from tidlperf.profile.types import AnyLayer, ArmNode, Layer, SectionPath


class RemovedLayer(Layer, frozen=True, kw_only=True):
    """In a diff's graph: a layer of the older build, under an id that the newer does not use, and with no time."""

    old_id: int
    follows: int | None  # the id, in this graph, of the layer that ran before it


class GraphNode(Struct, frozen=True, kw_only=True):
    """One layer, or a box of several."""

    key: str
    subgraph: int
    layers: tuple[AnyLayer, ...]
    frames: SectionPath = ()  # the sections that are drawn around it
    section: str | None = None  # the deepest that all its layers lie in
    whole_sections: tuple[str, ...] = ()  # those that it consists of, if it holds no part of another
    featured: tuple[Layer, ...] = ()  # the layers that a box shows inside

    @property
    def timed(self) -> list[Layer]:
        return [layer for layer in self.layers if isinstance(layer, Layer)]

    @property
    def share(self) -> float:
        return sum(layer.share for layer in self.timed)


class Stub(Struct, frozen=True):
    """A note that stands for a node that is drawn far away, or not at all."""

    key: str
    text: str
    leads_to: str | None = None  # the anchor of a layer that it stands for


class ArmGroup(Struct, frozen=True):
    key: str
    nodes: tuple[ArmNode, ...]
    ms: float | None


class Edge(Struct, frozen=True):
    source: str
    target: str
    shape: Shape | None = None
    real: bool = True  # False when it only shows an order


class GraphView(Struct, frozen=True, kw_only=True):
    nodes: tuple[GraphNode, ...]
    edges: tuple[Edge, ...]
    arm_groups: tuple[ArmGroup, ...] = ()
    stubs: tuple[Stub, ...] = ()
    without_topology: tuple[int, ...] = ()  # the subgraphs whose edges are unknown
    opened: str | None = None  # what it shows, when that is a part of the model

    @property
    def folded(self) -> bool:
        """Whether any node is a box of several layers."""
        return any(len(node.layers) > 1 for node in self.nodes)

    def spans(self) -> list[int]:
        """How many ranks each edge crosses. An edge to or from a stub or an Arm group counts as 1."""
        sources: dict[str, list[str]] = {}
        for edge in self.edges:
            sources.setdefault(edge.target, []).append(edge.source)
        depth: dict[str, int] = {}
        for node in self.nodes:
            source_depths = [depth.get(source, 0) for source in sources.get(node.key, ())]
            depth[node.key] = 1 + max(source_depths, default=0)
        ends = ((depth.get(edge.source), depth.get(edge.target)) for edge in self.edges)
        return [abs(end - start) if start and end else 1 for start, end in ends]

    @property
    def size(self) -> int:
        """A measure of a layout's work: Graphviz places every node, and a hidden one where an edge crosses a rank."""
        return len(self.nodes) + len(self.stubs) + sum(self.spans())


class NodeStyle(Struct, frozen=True):
    fill: str
    emphasis: float = 0.0  # a share; 0 for an ordinary node
    line: str | None = None
    change_ms: float = 0.0  # in a diff, the size of the largest change that its colour stands for


StyleOf = Callable[[Sequence[Layer]], NodeStyle]
