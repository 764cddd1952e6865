"""The importer's graph, as `.svg` or inside `.html`: type, edges, kernel, groups and precision."""

import html
import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree
from msgspec.structs import replace

from tidlperf import layer_types
from tidlperf.model.types import FormatError, ModelLayer, Shape

_HEAD = re.compile(r'\s*Layer ([0-9]{1,6})(?: Data ID: ?([0-9]{1,6}))?:\s*(TIDL_\w{1,60})?[ ]*(?:"(.*)")?')
_TARGET = re.compile(r"->\s{0,9}Layer ([0-9]{1,6})[: ]")
_OUTPUT = re.compile(r"Outputs:\s*\[([0-9]{1,6})\]")
_LABEL = re.compile(r"\s*(\w*)\s*\[([0-9]{1,6}) ([0-9]{1,6})\]")
_SVG_TAG = re.compile(r"<(/?)svg\b")
_NAMED_ENTITY = re.compile(r"&(?!(?:lt|gt|amp|quot|apos);)[a-zA-Z]{2,10};")
_BITS = {"Char": 8, "Short": 16, "DoubleWord": 64, "Word": 32, "Float": 32}
_SPACES = {"0": "L2", "1": "MSMC", "2": "DDR", "3": "DDR"}


def read_graph(texts: Sequence[str]) -> list[ModelLayer]:
    """One network, which a large graph spreads over several drawings that repeat some nodes."""
    titles: dict[int, tuple[str, str]] = {}
    edge_titles: list[str] = []
    for text in texts:
        for drawing in _drawings(text):
            for group in _parse(drawing).iter():
                kind = (group.get("class") or "").split()
                title = _text_of(group, "title") if "node" in kind or "edge" in kind else ""
                if not (head := _HEAD.match(title)):
                    continue
                if "edge" in kind:
                    edge_titles.append(title)
                elif len(title) > len(titles.get(int(head[1]), ("", ""))[0]):
                    titles[int(head[1])] = (title, _text_of(group, "text"))
    if not titles:
        raise FormatError("it has no 'Layer N:' nodes (runtimes_visualization.svg draws operators, not TIDL layers)")
    inputs: dict[int, dict[int, None]] = {layer: {} for layer in titles}
    for title in edge_titles:
        source, target = _edge(title, titles)
        if source in inputs and target in inputs and source != target:
            inputs[target][source] = None
    layers = [_layer(layer, *titles[layer]) for layer in sorted(titles)]
    return [replace(layer, inputs=tuple(inputs[layer.id]) if edge_titles else None) for layer in layers]


def _drawings(text: str) -> Iterator[str]:
    main = re.search(r"""id\s*=\s*["']mainSvg""", text)
    if not main and not re.search(r"<html\b", text[:4096], re.IGNORECASE):
        yield text.lstrip()
        return
    depth = start = 0
    for tag in _SVG_TAG.finditer(text, main.end() if main else 0):
        if not tag[1]:
            if not depth:
                start = tag.start()
            depth += 1
        elif depth > 1:
            depth -= 1
        elif depth == 1:
            depth = 0
            drawing = text[start : tag.end()] + ">"
            if "Layer " in drawing:  # the others are icons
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
    """The text of the first such element, in the group or in the link that Graphviz may wrap around its drawing."""
    for parents in ("", "*/", "*/*/"):
        if (found := group.find(f"{parents}{{*}}{tag}")) is not None:
            return (found.text or "").replace("\xa0", " ")
    return ""


def _edge(title: str, titles: dict[int, tuple[str, str]]) -> tuple[int, int]:
    """An edge's title is two whole node titles, and `->` occurs inside those too."""
    head = _HEAD.match(title)
    assert head
    source = int(head[1])
    source_title = titles.get(source, ("", ""))[0]
    source_end = len(source_title) if source_title and title.startswith(source_title) else head.end()
    target = _TARGET.search(title, source_end) or _TARGET.search(title)
    return source, int(target[1]) if target else -1


def _layer(layer: int, title: str, label_text: str) -> ModelLayer:
    head = _HEAD.match(title)
    label = _LABEL.match(label_text)
    assert head
    body = title[head.end() :]
    output = _OUTPUT.search(body)
    produced = body[output.start() :] if output else ""
    layer_type = layer_types.short_type(head[3] or (label[1] if label else "")) or None
    is_output = layer_type == layer_types.DATA and not output and not head[2]
    if output:
        data_id = output[1]
    elif head[2]:
        data_id = head[2]
    else:
        data_id = label[3] if label else None
    element = _word(r"elementType=(\w+)", produced) or ""
    activation = _word(r"actType=TIDL_(\w{1,30})", body)
    space = _word(r"\b[Ss]pace: ?(\w{1,20})", body)
    return ModelLayer(
        id=layer,
        data_id=int(data_id) if data_id else None,
        name=None if is_output else head[4] or None,
        type=layer_type,
        activation=None if activation in (None, "NoAct") else str(activation).replace("RelU", "ReLU"),
        output_shape=_dimensions(produced),
        kernel=_pair("kernel", body),
        stride=_pair("stride", body),
        dilation=_pair("dilation", body),
        groups=_number("numGroups", body),
        in_channels=_number("numIn(?:Channels|Nodes|Cols)", body),
        out_channels=_number("numOut(?:Channels|Nodes|Cols)", body),
        pooling=_word(r"pooling[tT]ype=TIDL_(Average|Max)", body),
        bits=next((bits for word, bits in _BITS.items() if word in element), None),
        weight_bits=_number("weightsElementSizeInBits", body),
        position=int(label[2]) if label else None,
        memory=None if is_output or not space else memory_named(_SPACES.get(space, space)),
    )


def memory_named(text: str) -> str | None:
    return next((name for name in ("DDR", "MSMC", "L2") if name in text.upper()), None)


def _word(pattern: str, text: str) -> str | None:
    match = re.search(pattern, text)
    return match[1] if match else None


def _number(key: str, text: str) -> int | None:
    return int(_word(rf"{key}=([0-9]{{1,9}})\b", text) or 0) or None


def _pair(key: str, text: str) -> tuple[int, int] | None:
    match = re.search(rf"{key}H/W=\[([0-9]{{1,6}}), ?([0-9]{{1,6}})\]", text)
    return (int(match[1]), int(match[2])) if match else None


def _dimensions(text: str) -> Shape | None:
    listed = _word(r"dims=\[((?:[0-9]{1,9}, ?){0,7}[0-9]{1,9})\]", text)
    shape = tuple(map(int, listed.split(","))) if listed else ()
    return shape if shape and all(shape) else None
