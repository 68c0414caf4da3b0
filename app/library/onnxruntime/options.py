"""Reads ONNX Runtime's `SessionOptions` and `RunOptions`.

Most of them tune ONNX Runtime's own kernels, and mean nothing here. Those that change a result
have no getter. They are found by applying the options, in ONNX Runtime, to a model with no nodes.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import onnx
from onnx import TensorProto, helper

from webnn_server.app.errors import shown
from webnn_server.app.library.errors import InvalidError, WebNNError
from webnn_server.app.library.onnxruntime import stand_in

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_FLOAT64_AS_FLOAT32 = "webnn.float64_as_float32"
_PROBE_OUTPUT = "webnn-server probe"


def _native() -> Any:
    return import_module("onnxruntime.capi._pybind_state")


def _probe(options: Any, inputs: Iterable[onnx.ValueInfoProto], constants: Iterable[str]) -> Any:
    """Open a model in ONNX Runtime that has these inputs, and returns these constants, empty."""
    names = [_PROBE_OUTPUT, *constants]
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
    empty = [helper.make_tensor(name, TensorProto.FLOAT, [0], []) for name in names]
    graph = helper.make_graph([], "probe", list(inputs), outputs, empty)
    for info in graph.input:
        info.type.tensor_type.elem_type = TensorProto.FLOAT
    model = helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])
    session = _native().InferenceSession(options, model.SerializeToString(), False, False)
    session.initialize_session([], [], set())
    return session


def check_session_options(options: Any) -> None:
    """Refuse what is not a `SessionOptions`, or one that asks for a file to be written."""
    if not (options is None or hasattr(options, "add_free_dimension_override_by_name")):
        raise InvalidError(f"sess_options is {shown(options)}; it should be a SessionOptions")
    for name in ("optimized_model_filepath", "enable_profiling"):
        if getattr(options, name, None):
            raise InvalidError(f"SessionOptions.{name} is not supported; leave it unset")


def data_folder(options: Any) -> Path | None:
    """Return the folder with the external data of a model that is given as bytes, if one is set."""
    with suppress(RuntimeError):  # there is no such entry
        return options and Path(options.get_session_config_entry(_DATA_FOLDER))
    return None


def float64_as_float32(options: Any) -> bool:
    """Return whether the options ask for the importer's `--float64-as-float32`."""
    with suppress(RuntimeError):  # there is no such entry
        return bool(options) and options.get_session_config_entry(_FLOAT64_AS_FLOAT32) == "1"
    return False


def overridden_sizes(options: Any, graph: onnx.GraphProto) -> dict[tuple[str, int], int]:
    """Return the sizes that the options give to free dimensions, by input and axis.

    Options that replace the model's weights are refused.
    """
    if options is None:
        return {}
    constants = {x.name for x in graph.initializer}
    inputs = [info for info in graph.input if info.name not in constants]
    free = {
        (info.name, axis): dimension
        for info in inputs
        for axis, dimension in enumerate(info.type.tensor_type.shape.dim)
        if not dimension.HasField("dim_value")
    }
    if isinstance(options, stand_in.SessionOptions):
        sizes = {at: options.size_of(x.dim_param, x.denotation) for at, x in free.items()}
    else:
        try:
            probe = _probe(options, inputs, constants)
            replaced = probe.run([_PROBE_OUTPUT, *constants], {}, None)
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise InvalidError(f"these SessionOptions are not supported: {error}") from None
        if any(array.size for array in replaced):
            raise InvalidError("SessionOptions.add_initializer is not supported; change the model")
        shapes = {arg.name: arg.shape for arg in probe.inputs_meta}
        sizes = {(name, axis): shapes[name][axis] for name, axis in free}
    return {at: size for at, size in sizes.items() if isinstance(size, int)}


@cache
def _adapter_probe() -> Any:
    options = _native().SessionOptions()
    options.intra_op_num_threads = 1
    return _probe(options, (), ())


def check_run_options(options: Any) -> None:
    """Refuse a run that has been told to stop, or one with a LoRA adapter."""
    if not hasattr(options, "terminate"):
        raise InvalidError(f"run_options is {shown(options)}; it should be a RunOptions")
    if options.terminate:
        raise WebNNError("the run was stopped, because RunOptions.terminate is set")
    if not isinstance(options, stand_in.RunOptions):
        try:
            _adapter_probe().run([_PROBE_OUTPUT], {}, options)
        except Exception as error:
            if "input" in str(error).lower():  # an adapter adds inputs, which the probe lacks
                message = (
                    "RunOptions.add_active_adapter is not supported; feed its weights as inputs"
                )
                raise InvalidError(message) from None
