"""What a graph shows, before it has colours or words."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from tidlperf.model.types import Shape
from tidlperf.profile.types import AnyLayer, ArmNode, Layer, SectionPath


class RemovedLayer(Layer, frozen=True, kw_only=True):
    """A layer that only the older build of a diff has. Its time is 0, and its id is unused in the newer build."""

    old_id: int
    previous_layer_id: int | None  # the id, in this graph, of the layer that ran before it


class GraphNode(Struct, frozen=True, kw_only=True):
    """One layer, or a box of several."""

    key: str
    subgraph: int
    layers: tuple[AnyLayer, ...]
    outlined_sections: SectionPath = ()  # the sections that are drawn as outlines around it, the outermost first
    section: str | None = None  # the deepest section that all its layers lie in
    whole_sections: tuple[str, ...] = ()  # the sections that it consists of; empty if it holds only part of one
    listed_layers: tuple[Layer, ...] = ()  # the layers that are listed by name inside its box

    @property
    def timed_layers(self) -> list[Layer]:
        return [layer for layer in self.layers if isinstance(layer, Layer)]

    @property
    def share(self) -> float:
        return sum(layer.share for layer in self.timed_layers)


class Stub(Struct, frozen=True):
    """A note that stands for a node that is drawn far away, or not at all."""

    key: str
    text: str
    leads_to: str | None = None  # the anchor of a layer that it stands for


class ArmGroup(Struct, frozen=True):
    """The nodes that run on Arm at one place between the subgraphs. They are drawn as one box."""

    key: str
    nodes: tuple[ArmNode, ...]
    ms: float | None


class Edge(Struct, frozen=True):
    source: str
    target: str
    shape: Shape | None = None
    is_known_tensor: bool = True  # False when it stands for no known tensor, and only shows what runs first


class GraphView(Struct, frozen=True, kw_only=True):
    nodes: tuple[GraphNode, ...]
    edges: tuple[Edge, ...]
    arm_groups: tuple[ArmGroup, ...] = ()
    stubs: tuple[Stub, ...] = ()
    subgraphs_without_edges: tuple[int, ...] = ()  # the subgraphs whose edges are unknown
    opened_part: str | None = None  # the title of the part that it shows; None for the whole model

    @property
    def has_boxes(self) -> bool:
        """Whether any node is a box of several layers."""
        return any(len(node.layers) > 1 for node in self.nodes)

    def ranks_crossed(self) -> list[int]:
        """How many ranks (rows of the layout) each edge crosses, in the order of `edges`.

        `nodes` must be in topological order. An edge to or from a stub or an Arm group counts as 1.
        """
        sources: dict[str, list[str]] = {}
        for edge in self.edges:
            sources.setdefault(edge.target, []).append(edge.source)
        rank_of: dict[str, int] = {}
        for node in self.nodes:
            source_ranks = [rank_of.get(source, 0) for source in sources.get(node.key, ())]
            rank_of[node.key] = 1 + max(source_ranks, default=0)
        end_ranks = ((rank_of.get(edge.source), rank_of.get(edge.target)) for edge in self.edges)
        return [abs(end - start) if start and end else 1 for start, end in end_ranks]

    @property
    def layout_size(self) -> int:
        """A measure of a layout's work: Graphviz places every node, and a hidden one where an edge crosses a rank."""
        return len(self.nodes) + len(self.stubs) + sum(self.ranks_crossed())


class NodeStyle(Struct, frozen=True):
    fill: str
    emphasis: float = 0.0  # the share of the time by which its text is enlarged; 0 for an ordinary node
    change_text: str | None = None  # in a diff, a line of text that states the change
    change_ms: float = 0.0  # in a diff, the size of the largest change that its colour stands for


StyleOf = Callable[[Sequence[Layer]], NodeStyle]
