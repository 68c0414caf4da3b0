"""Writes the parts of a test as JSON."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from webnn_server.app.graph.tensors import Tensor, spell

Test = dict[str, Any]


def tensor_json(tensor: Tensor) -> dict[str, Any]:
    """Write a tensor, with each float in the fewest digits that identify it in float32."""
    flat = tensor.array.ravel()
    if tensor.data_type.is_float:
        flat = np.array([float(str(number)) for number in flat.astype(np.float32)])
    data = [
        int(x)
        if isinstance(x, float) and x.is_integer() and abs(x) < 1e9 and str(x) != "-0.0"
        else x
        for x in spell(flat)
    ]
    return {"descriptor": tensor.descriptor.to_json(), "data": data}


def computed_run(feeds: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> dict[str, Any]:
    return {
        "inputs": {name: tensor_json(x) for name, x in feeds.items()},
        "expectedOutputs": {name: tensor_json(x) for name, x in outputs.items()},
    }
