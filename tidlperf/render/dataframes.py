"""Records as pandas DataFrames, with nullable dtypes so that an unknown stays missing."""

import numpy as np
import pandas as pd

from tidlperf.render.content.records import Records
from tidlperf.result.types import History, LayerKey, Result, Subgraph
from tidlperf.units import to_ms

_FRAME_DTYPES = {
    "subgraph": "string",
    "frame": "Int64",
    "id": "Int64",
    "cycles": "Int64",
    "used": "boolean",
    "network_name": "string",
    "key": "string",
    "subgraph_index": "Int64",
}


def to_dataframe(records: Records) -> pd.DataFrame:
    columns = {
        name: pd.Series([row[name] for row in records.rows], dtype=dtype) for name, dtype in records.dtypes.items()
    }
    return pd.DataFrame(columns)


def frames_dataframe(result: Result) -> pd.DataFrame:
    parts = []
    for index, subgraph in enumerate(result.subgraphs):
        if history := subgraph.history or _sampled(subgraph):
            width = len(history.ids)
            columns = {
                "subgraph": subgraph.name,
                "frame": np.repeat(history.frames, width),
                "id": np.tile(history.ids, len(history.frames)),
                "cycles": history.cycles.ravel().astype(np.int64),
                "used": np.repeat(history.used, width),
                "network_name": result.networks[subgraph.network].name,
                "key": np.tile([result.label(LayerKey(index, int(own))) for own in history.ids], len(history.frames)),
                "subgraph_index": index,
            }
            parts.append(pd.DataFrame(columns))
    table = (pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=list(_FRAME_DTYPES))).astype(
        _FRAME_DTYPES
    )
    table.insert(4, "ms", table["cycles"].astype("Float64") * to_ms(1, result.clock.mhz))
    return table


def _sampled(subgraph: Subgraph) -> History | None:
    if not subgraph.sample_frames:
        return None
    layers = sorted(subgraph.layers, key=lambda layer: layer.id)
    frames = np.array(subgraph.sample_frames)
    cycles = np.array([layer.samples for layer in layers]).T
    return History(frames, np.ones(len(frames), bool), np.array([layer.id for layer in layers]), cycles)
