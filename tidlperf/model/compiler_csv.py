"""Reads the network compiler's two CSV tables: its estimates for each layer, and `bufinfolog.csv`.

Column names are in lower case here, without spaces. `ni` and `no` are the input and output channels, `fr` and `fc` the
filter's rows and columns, and `grp` the groups.
"""

from collections.abc import Iterator

from tidlperf import layer_types
from tidlperf.model.graph_file import memory_named
from tidlperf.model.types import Estimate, FormatError, ModelLayer, Shape

Cells = dict[str, str]


def read_estimates(text: str) -> list[ModelLayer]:
    """The layers in the table of estimates.

    Each `id` is the file's own number for the layer. That is a layer id or a data id, depending on the release.
    """
    layers = []
    for number, cells in _rows(text, "lyrnum"):
        layer_type = layer_types.canonical_type(cells.get("lyrtype", "")) or None
        convolves = layer_type in layer_types.CONVOLVING
        kernel_height = _integer(cells, "fr")
        kernel_width = _integer(cells, "fc")
        kernel = None
        if convolves and kernel_height and kernel_width:
            kernel = (kernel_height, kernel_width)
        input_bytes, output_bytes, weight_bytes = (
            _integer(cells, f"{part}vol(kb)", scale=1024) for part in ("in", "out", "wt")
        )
        # The older form of the table has `procCycle` and `IOcyles` (sic), and the newer one `LayerCycles`.
        cycles_column = "proccycle" if "proccycle" in cells else "layercycles"
        transfer_column = "iocyles" if "iocyles" in cells else "iocycles"
        layers.append(
            ModelLayer(
                id=number,
                type=layer_type,
                input_shape=_shape(cells, "ni", "inh", "inw"),
                output_shape=_shape(cells, "no", "outh", "outw"),
                kernel=kernel,
                groups=_integer(cells, "grp") if convolves else None,
                position=_integer(cells, "executionid"),
                # The output ends up in its destination memory. If it has none, it stays in its source memory.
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
            type=layer_types.canonical_type(cells.get("type", "")) or None,
            output_shape=_shape(cells, "no", "outh", "outw"),
            position=position,
            memory=memory_named(cells.get("out-write-memspace", "")),
        )
        for position, (number, cells) in enumerate(_rows(text, "layer"))
    ]


def _rows(text: str, key: str) -> Iterator[tuple[int, Cells]]:
    """Each row's number, which is in the column `key`, with its cells by column name.

    The header is the first line that has `key`. Short rows, rows with no number and repeated numbers are skipped.
    """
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
    # The columns DDRBW-R(M) and DDRBW-W(M) are in MB.
    read_kb, written_kb = (_integer(cells, f"ddrbw-{direction}(m)", scale=1000) for direction in "rw")
    if read_kb is None or written_kb is None:
        return None
    return (read_kb + written_kb) / 1000


def _shape(cells: Cells, *names: str) -> Shape | None:
    """The shape in the named cells, after a batch of 1. None unless every size is plausible."""
    sizes = [_integer(cells, name) or 0 for name in names]
    return (1, *sizes) if all(0 < size < 10**9 for size in sizes) else None
