"""ONNX Runtime's `InferenceSession`."""

import copy
import os
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from webnn_server.app.engine.imports import require_onnx
from webnn_server.app.engine.sources import local_file
from webnn_server.app.errors import shown
from webnn_server.app.library.errors import InvalidError, translated
from webnn_server.app.library.onnxruntime import stand_in
from webnn_server.app.library.onnxruntime.metadata import ModelMetadata, NodeArg, Port
from webnn_server.app.library.onnxruntime.stand_in import PROVIDER

if TYPE_CHECKING:
    from webnn_server.app.library.onnxruntime.runner import Runner


def unsupported(feature: str) -> Any:
    """Return a method that raises, for a part of ONNX Runtime's interface that is not supported."""

    def refuse(*_: object, **__: object) -> NoReturn:
        raise InvalidError(f"webnn_server does not support {feature}; call run() with arrays")

    return refuse


def _node_args(ports: Mapping[str, Port]) -> list[NodeArg]:
    return [port.as_node_arg(name) for name, port in ports.items()]


class InferenceSession:
    """Runs a model with ONNX Runtime's interface, on the server at `url` or in this process.

    The model is a path, `hf://OWNER/REPO[@REVISION]/FILE` or bytes. Without `url`, it runs where
    `replace_onnxruntime` said, if that was called. Whichever providers are named, the whole model
    runs on the WebNN device, or is refused.
    """

    _default_url: ClassVar[str | None] = None
    _default_token: ClassVar[str | None] = None

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: Any = None,
        providers: Sequence[str | tuple[str, Mapping[Any, Any]]] | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        **kwargs: Any,
    ) -> None:
        # These three have ONNX Runtime's names, which programs such as Optimum read.
        self._model_path: str | None = None
        self._model_bytes: bytes | None = None
        self._sess_options = sess_options
        if isinstance(path_or_bytes, bytes):
            self._model_bytes = path_or_bytes
        elif isinstance(path_or_bytes, str | os.PathLike):
            with translated():
                self._model_path = str(local_file(path_or_bytes))
        else:
            raise InvalidError(f"the model is {shown(path_or_bytes)}; it should be a path or bytes")
        self._webnn = self._open_webnn(url, token)

    @cached_property
    def _webnn(self) -> "Runner":
        """Take over a session that ONNX Runtime had opened before `replace_onnxruntime`."""
        runner, self._sess = self._open_webnn(None, None), None
        return runner

    def _open_webnn(self, url: str | None, token: str | None) -> "Runner":
        with translated():
            require_onnx()
        from webnn_server.app.library.onnxruntime.runner import Runner

        if url is None:  # the default token goes to no other server
            url, token = self._default_url, token or self._default_token
        model = Path(self._model_path).absolute() if self._model_path else self._model_bytes or b""
        return Runner(model, self._sess_options, url, token)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """Return the named outputs as arrays, or all of them for None. Threads may call it at once.

        A decoder's cache stays on the device until something reads it.
        """
        return self._webnn.run(output_names, input_feed, run_options)

    def get_inputs(self) -> list[NodeArg]:
        """Return the name, the type and the shape of each input that a run needs."""
        return _node_args(self._webnn.signature.inputs)

    def get_outputs(self) -> list[NodeArg]:
        """Return the name, the type and the shape of each output."""
        return _node_args(self._webnn.signature.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Return the inputs that have a default, which a run may replace."""
        return _node_args(self._webnn.signature.defaults)

    def get_modelmeta(self) -> ModelMetadata:
        """Return the file's descriptive fields, such as `custom_metadata_map`."""
        return copy.deepcopy(self._webnn.signature.metadata)

    def get_session_options(self) -> Any:
        """Return the options that the session was opened with, or else the defaults."""
        return self._sess_options or sys.modules.get("onnxruntime", stand_in).SessionOptions()

    def get_providers(self) -> list[str]:
        """Return the one provider, "WebNNExecutionProvider"."""
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """Return the provider's options, of which there are none."""
        return {PROVIDER: {}}

    def set_providers(self, providers: object = None, provider_options: object = None) -> None:
        """Do nothing, since every provider means the WebNN device."""

    def disable_fallback(self) -> None:
        """Do nothing, since a session never falls back to another provider."""

    enable_fallback = unsupported("falling back to the CPU")
    io_binding = run_with_iobinding = unsupported("IO binding")
    run_with_ort_values = run_with_ortvaluevector = unsupported("OrtValue outputs")
    run_async = unsupported("run_async")
    end_profiling = get_profiling_start_time_ns = unsupported("ONNX Runtime's profiler")
