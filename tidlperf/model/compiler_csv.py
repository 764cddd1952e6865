"""The network compiler's two tables: its estimates (both forms) and `bufinfolog.csv`."""

from collections.abc import Iterator

from tidlperf import layer_types
from tidlperf.model.graph_file import memory_named
from tidlperf.model.types import Estimate, FormatError, ModelLayer, Shape

Cells = dict[str, str]


def read_estimates(text: str) -> list[ModelLayer]:
    """Each layer's `id` is the file's own number, which may be a layer id or a data id."""
    layers = []
    for number, cells in _rows(text, "lyrnum"):
        layer_type = layer_types.short_type(cells.get("lyrtype", "")) or None
        convolves = layer_type in layer_types.CONVOLVING
        rows, columns = _whole(cells, "fr"), _whole(cells, "fc")
        input_bytes, output_bytes, weight_bytes = (
            _whole(cells, f"{part}vol(kb)", 1024) for part in ("in", "out", "wt")
        )
        cycles = _whole(cells, "proccycle" if "proccycle" in cells else "layercycles")
        layers.append(
            ModelLayer(
                id=number,
                type=layer_type,
                input_shape=_shape(cells, "ni", "inh", "inw"),
                output_shape=_shape(cells, "no", "outh", "outw"),
                kernel=(rows, columns) if convolves and rows and columns else None,
                groups=_whole(cells, "grp") if convolves else None,
                position=_whole(cells, "executionid"),
                memory=memory_named(cells.get("dstmem-out", "")) or memory_named(cells.get("srcmem-out", "")),
                estimate=Estimate(
                    cycles=cycles,
                    input_bytes=input_bytes,
                    output_bytes=output_bytes,
                    weight_bytes=weight_bytes,
                    weight_memory=memory_named(cells.get("dstmem-wt", "")),
                    ddr_mb=_ddr_mb(cells),
                    transfer_cycles=_whole(cells, "iocyles" if "iocyles" in cells else "iocycles"),  # TI's spelling
                ),
            )
        )
    return layers


def read_buffers(text: str) -> list[ModelLayer]:
    """Rows are in execution order."""
    return [
        ModelLayer(
            id=number,
            type=layer_types.short_type(cells.get("type", "")) or None,
            output_shape=_shape(cells, "no", "outh", "outw"),
            position=position,
            memory=memory_named(cells.get("out-write-memspace", "")),
        )
        for position, (number, cells) in enumerate(_rows(text, "layer"))
    ]


def _rows(text: str, key: str) -> Iterator[tuple[int, Cells]]:
    names: list[str] = []
    seen = set()
    for line in text.split("\n"):
        cells = [cell.strip(' \t"') for cell in line.split(",", 256)]
        if not names:
            lowered = [cell.lower().replace(" ", "") for cell in cells]
            names = lowered if key in lowered else []
            while names and not names[-1]:
                names.pop()
        elif len(cells) >= len(names):
            row = dict(zip(names, cells, strict=False))
            if row[key].isascii() and row[key].isdigit() and len(row[key]) < 7 and int(row[key]) not in seen:
                seen.add(int(row[key]))
                yield int(row[key]), row
    if not seen:
        raise FormatError(f"it has no table with a '{key}' column")


def _whole(cells: Cells, name: str, scale: int = 1) -> int | None:
    try:
        value = float(cells.get(name, "")) * scale
    except ValueError:
        return None
    return round(value) if 0 <= value < 1e13 else None


def _ddr_mb(cells: Cells) -> float | None:
    read, written = (_whole(cells, f"ddrbw-{way}(m)", 1000) for way in "rw")
    if read is None or written is None:
        return None
    return (read + written) / 1000


def _shape(cells: Cells, *names: str) -> Shape | None:
    sizes = [_whole(cells, name) or 0 for name in names]
    return (1, *sizes) if all(0 < size < 10**9 for size in sizes) else None
