"""Reads the importer's graph, as `.svg` or inside `.html`: each layer's type, edges, kernel, groups and precision.

Graphviz draws each node and edge as a `<g>` group. A node's title (its tooltip) has the layer's parameters, and its
label is the visible text.
"""

import html
import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree
from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.model.types import FormatError, ModelLayer, Shape

# A node's title starts with its layer id, and then may have its data id, its type and its name.
_HEAD = re.compile(r'\s*Layer ([0-9]{1,6})(?: Data ID: ?([0-9]{1,6}))?:\s*(TIDL_\w{1,60})?[ ]*(?:"(.*)")?')
_TARGET = re.compile(r"->\s{0,9}Layer ([0-9]{1,6})[: ]")
_OUTPUT = re.compile(r"Outputs:\s*\[([0-9]{1,6})\]")
# A node's label has its type, its position in execution order and its data id.
_LABEL = re.compile(r"\s*(\w*)\s*\[([0-9]{1,6}) ([0-9]{1,6})\]")
_SVG_TAG = re.compile(r"<(/?)svg\b")
_NAMED_ENTITY = re.compile(r"&(?!(?:lt|gt|amp|quot|apos);)[a-zA-Z]{2,10};")
_BITS = {"Char": 8, "Short": 16, "DoubleWord": 64, "Word": 32, "Float": 32}
_MEMORY_SPACES = {"0": "L2", "1": "MSMC", "2": "DDR", "3": "DDR"}  # by the number that some releases print


def read_graph(texts: Sequence[str]) -> list[ModelLayer]:
    """The layers of one network. A large graph is spread over several drawings, which repeat some nodes."""
    titles: dict[int, str] = {}  # by layer id, as are the labels
    labels: dict[int, str] = {}
    edge_titles: list[str] = []
    for group in _elements(texts):
        classes = (group.get("class") or "").split()
        if "node" not in classes and "edge" not in classes:
            continue
        title = _text_of(group, "title")
        head = _HEAD.match(title)
        if not head:
            continue
        layer_id = int(head[1])
        if "edge" in classes:
            edge_titles.append(title)
        elif len(title) > len(titles.get(layer_id, "")):  # a repeated node keeps its most detailed title
            titles[layer_id] = title
            labels[layer_id] = _text_of(group, "text")
    if not titles:
        raise FormatError("it has no 'Layer N:' nodes (runtimes_visualization.svg draws operators, not TIDL layers)")
    inputs: dict[int, dict[int, None]] = {layer_id: {} for layer_id in titles}  # the keys serve as an ordered set
    for title in edge_titles:
        source, target = _edge_ends(title, titles)
        if source in inputs and target in inputs and source != target:
            inputs[target][source] = None
    layers = [_layer(layer_id, titles[layer_id], labels[layer_id]) for layer_id in sorted(titles)]
    if not edge_titles:  # with no edges drawn, the inputs are unknown and not empty
        return layers
    return [replace(layer, inputs=tuple(inputs[layer.id])) for layer in layers]


def _elements(texts: Sequence[str]) -> Iterator[Element]:
    """Every XML element of every drawing in these files."""
    for text in texts:
        for drawing in _drawings(text):
            yield from _parse(drawing).iter()


def _drawings(text: str) -> Iterator[str]:
    """The XML of each drawing in a file. An SVG file is one drawing.

    In an HTML page, a drawing is an outermost `<svg>` that shows layers. The search starts at `mainSvg`, if that
    exists.
    """
    main_marker = re.search(r"""id\s*=\s*["']mainSvg""", text)
    if not main_marker and not re.search(r"<html\b", text[:4096], re.IGNORECASE):
        yield text.lstrip()
        return
    depth = start = 0  # how many `<svg>` are open, and where the outermost began
    for tag in _SVG_TAG.finditer(text, main_marker.end() if main_marker else 0):
        is_closing = bool(tag[1])
        if not is_closing:
            if not depth:
                start = tag.start()
            depth += 1
        elif depth > 1:
            depth -= 1
        elif depth == 1:
            depth = 0
            drawing = text[start : tag.end()] + ">"  # the match stops before the tag's `>`
            if "Layer " in drawing:  # the others are icons
                # XML does not know HTML's named entities, such as `&nbsp;`, so they become characters.
                drawing = _NAMED_ENTITY.sub(lambda entity: html.escape(html.unescape(entity[0])), drawing)
                # HTML needs no namespace declarations, and XML does.
                yield f'<page xmlns:xlink="http://www.w3.org/1999/xlink">{drawing}</page>'


def _parse(drawing: str) -> Element:
    try:
        return ElementTree.fromstring(drawing)
    except DefusedXmlException:
        raise FormatError("it declares XML entities, which TIDL never writes") from None
    except (ElementTree.ParseError, ValueError, LookupError):
        raise FormatError("it is not well-formed XML; it may be cut off") from None


def _text_of(group: Element, tag: str) -> str:
    """The text of the group's first element with this tag. Empty if there is none.

    Graphviz may wrap a node's elements in a link, so it also looks up to two levels further down.
    """
    for parents in ("", "*/", "*/*/"):
        element = group.find(f"{parents}{{*}}{tag}")
        if element is not None:
            return (element.text or "").replace("\xa0", " ")
    return ""


def _edge_ends(title: str, node_titles: dict[int, str]) -> tuple[int, int]:
    """The layer ids of an edge's source and target. The target is -1 if the title names none.

    An edge's title is two whole node titles with `->` between them, and `->` occurs inside those too.
    """
    head = _HEAD.match(title)
    assert head
    source = int(head[1])
    # Look for the target after the source's whole title, or failing that anywhere.
    source_title = node_titles.get(source, "")
    source_end = head.end()
    if source_title and title.startswith(source_title):
        source_end = len(source_title)
    target = _TARGET.search(title, source_end) or _TARGET.search(title)
    if not target:
        return source, -1
    return source, int(target[1])


def _layer(layer_id: int, title: str, label_text: str) -> ModelLayer:
    """The layer that a node draws. Its title has the parameters, and its label makes up for what the title lacks."""
    head = _HEAD.match(title)
    assert head
    _, title_data_id, title_type, name = head.groups()
    label = _LABEL.match(label_text)
    label_type, position, label_data_id = label.groups() if label else ("", None, None)
    parameters = title[head.end() :]
    outputs_match = _OUTPUT.search(parameters)
    output_text = parameters[outputs_match.start() :] if outputs_match else ""
    data_id = outputs_match[1] if outputs_match else title_data_id or label_data_id
    layer_type = layer_types.canonical_type(title_type or label_type) or None
    # A network's output is a Data layer with no `Outputs:` section. The graph gives it the input's name, so that is
    # dropped below. The legacy form, with a data id in the title, is exempt.
    is_network_output = layer_type == layer_types.DATA and not outputs_match and not title_data_id
    element_type = _captured(r"elementType=(\w+)", output_text) or ""
    activation = _captured(r"actType=TIDL_(\w{1,30})", parameters)
    if activation == "NoAct":
        activation = None
    memory_space = _captured(r"\b[Ss]pace: ?(\w{1,20})", parameters)
    memory = None
    if memory_space and not is_network_output:
        memory = memory_named(_MEMORY_SPACES.get(memory_space, memory_space))
    return ModelLayer(
        id=layer_id,
        data_id=int(data_id) if data_id else None,
        name=name if name and not is_network_output else None,
        type=layer_type,
        activation=activation.replace("RelU", "ReLU") if activation else None,
        output_shape=_dimensions(output_text),
        kernel=_pair("kernel", parameters),
        stride=_pair("stride", parameters),
        dilation=_pair("dilation", parameters),
        groups=_number("numGroups", parameters),
        in_channels=_number("numIn(?:Channels|Nodes|Cols)", parameters),
        out_channels=_number("numOut(?:Channels|Nodes|Cols)", parameters),
        pooling=_captured(r"pooling[tT]ype=TIDL_(Average|Max)", parameters),
        bits=next((bits for word, bits in _BITS.items() if word in element_type), None),
        weight_bits=_number("weightsElementSizeInBits", parameters),
        position=int(position) if position else None,
        memory=memory,
    )


def memory_named(text: str) -> str | None:
    """The memory that the text names: DDR, MSMC or L2. None if it names none."""
    return next((name for name in ("DDR", "MSMC", "L2") if name in text.upper()), None)


def _captured(pattern: str, text: str) -> str | None:
    """The text of the pattern's first group, or None if the pattern does not occur."""
    match = re.search(pattern, text)
    return match[1] if match else None


def _number(key: str, text: str) -> int | None:
    """The number after `key=`. None if it is absent or 0."""
    digits = _captured(rf"{key}=([0-9]{{1,9}})\b", text)
    if not digits:
        return None
    return int(digits) or None


def _pair(key: str, text: str) -> tuple[int, int] | None:
    """The height and width in a parameter such as `kernelH/W=[3, 3]`."""
    match = re.search(rf"{key}H/W=\[([0-9]{{1,6}}), ?([0-9]{{1,6}})\]", text)
    return (int(match[1]), int(match[2])) if match else None


def _dimensions(text: str) -> Shape | None:
    """The shape in the first `dims=[...]`. None if it is absent or has a size of 0."""
    listed = _captured(r"dims=\[((?:[0-9]{1,9}, ?){0,7}[0-9]{1,9})\]", text)
    if not listed:
        return None
    shape = tuple(map(int, listed.split(",")))
    return shape if all(shape) else None
