"""Sizes past which input is refused. A test holds docs/formats.md to these."""

MIB = 1 << 20

LINE_BYTES = 64 * MIB
LOG_BYTES = 8192 * MIB
# A real log packs about 10 to 100 times; only endless repetition packs further.
PACKED_LOG_FREE_BYTES = 256 * MIB
PACKING_RATIO = 300
TABLES = 1_000_000
ROWS = 50_000
COLUMNS = 128
SUBGRAPHS = 256
NETWORKS = 2000
ARTIFACT_BYTES = 128 * MIB
PACKAGE_MEMBERS = 20_000
PACKAGE_BYTES = 4096 * MIB  # unpacked
YAML_BYTES = 2 * MIB
JSON_BYTES = 256 * MIB
TICKET_BYTES = 25_000_000
TICKET_MEMBERS = 4096
TICKET_UNPACKED_BYTES = 256 * MIB
LAYER_CYCLES = 10**13
LAYOUT_SECONDS = 60
LAYOUT_SIZE = 7000  # nodes, and ranks that edges cross
