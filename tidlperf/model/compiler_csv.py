"""The network compiler's two tables: its estimates (both forms) and `bufinfolog.csv`."""

from collections.abc import Iterator

from tidlperf import layer_types
from tidlperf.model.graph_file import memory_named
from tidlperf.model.types import Estimate, FormatError, ModelLayer, Shape

Cells = dict[str, str]


def read_estimates(text: str) -> list[ModelLayer]:
    """The layers in the table of estimates. Each `id` is the file's own number: a layer id or a data id."""
    layers = []
    for number, cells in _rows(text, "lyrnum"):
        layer_type = layer_types.short_type(cells.get("lyrtype", "")) or None
        convolves = layer_type in layer_types.CONVOLVING
        kernel_height = _integer(cells, "fr")
        kernel_width = _integer(cells, "fc")
        kernel = None
        if convolves and kernel_height and kernel_width:
            kernel = (kernel_height, kernel_width)
        input_bytes, output_bytes, weight_bytes = (
            _integer(cells, f"{part}vol(kb)", 1024) for part in ("in", "out", "wt")
        )
        cycles_column = "proccycle" if "proccycle" in cells else "layercycles"
        transfer_column = "iocyles" if "iocyles" in cells else "iocycles"  # TI's spelling
        layers.append(
            ModelLayer(
                id=number,
                type=layer_type,
                input_shape=_shape(cells, "ni", "inh", "inw"),
                output_shape=_shape(cells, "no", "outh", "outw"),
                kernel=kernel,
                groups=_integer(cells, "grp") if convolves else None,
                position=_integer(cells, "executionid"),
                memory=memory_named(cells.get("dstmem-out", "")) or memory_named(cells.get("srcmem-out", "")),
                estimate=Estimate(
                    cycles=_integer(cells, cycles_column),
                    input_bytes=input_bytes,
                    output_bytes=output_bytes,
                    weight_bytes=weight_bytes,
                    weight_memory=memory_named(cells.get("dstmem-wt", "")),
                    ddr_mb=_ddr_mb(cells),
                    transfer_cycles=_integer(cells, transfer_column),
                ),
            )
        )
    return layers


def read_buffers(text: str) -> list[ModelLayer]:
    """The layers in `bufinfolog.csv`, whose rows are in execution order."""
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
    """Each row's number, which is in the column `key`, with its cells by column. A repeated number is skipped."""
    header: list[str] = []
    seen = set()
    for line in text.split("\n"):
        cells = [cell.strip(' \t"') for cell in line.split(",", 256)]
        if not header:
            names = [cell.lower().replace(" ", "") for cell in cells]
            if key in names:
                header = names
                while not header[-1]:  # after a trailing comma
                    header.pop()
        elif len(cells) >= len(header):
            row = dict(zip(header, cells, strict=False))
            number = row[key]
            is_a_number = number.isascii() and number.isdigit() and len(number) < 7
            if is_a_number and int(number) not in seen:
                seen.add(int(number))
                yield int(number), row
    if not seen:
        raise FormatError(f"it has no table with a '{key}' column")


def _integer(cells: Cells, name: str, scale: int = 1) -> int | None:
    """The named cell times `scale`, rounded. None if the cell is absent, no number, negative or absurdly large."""
    try:
        value = float(cells.get(name, "")) * scale
    except ValueError:
        return None
    return round(value) if 0 <= value < 1e13 else None


def _ddr_mb(cells: Cells) -> float | None:
    """The MB that the layer reads from DDR and writes to it, to three decimals. None if either is unknown."""
    read, written = (_integer(cells, f"ddrbw-{way}(m)", 1000) for way in "rw")
    if read is None or written is None:
        return None
    return (read + written) / 1000


def _shape(cells: Cells, *names: str) -> Shape | None:
    """The shape in the named cells, after a batch of 1. None unless every size is plausible."""
    sizes = [_integer(cells, name) or 0 for name in names]
    return (1, *sizes) if all(0 < size < 10**9 for size in sizes) else None
