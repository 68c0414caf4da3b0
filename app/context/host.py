"""What all the contexts of one process share."""

from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakValueDictionary

from webnn_server.app.context.constants import ConstantCache
from webnn_server.app.context.recording import Recorder
from webnn_server.app.engine.accounts import Ledger
from webnn_server.app.engine.catalog import Catalog
from webnn_server.app.engine.engine import Engine
from webnn_server.app.engine.imports import Importer
from webnn_server.app.engine.model import Model
from webnn_server.app.settings import Limits


class ContextHost:
    """Only a server has a catalog, an importer or a recorder."""

    def __init__(
        self,
        engine: Engine,
        limits: Limits,
        catalog: Catalog | None = None,
        importer: Importer | None = None,
        recorder: Recorder | None = None,
    ) -> None:
        self.engine, self.catalog, self.importer = engine, catalog, importer
        self.recorder = recorder
        self.ledger = Ledger(limits.for_adapter(engine.device.adapter.kind), engine.headroom)
        self.constants = ConstantCache(limits.max_host_bytes // 4)
        # Use the models, and call the reports, only on the device thread.
        self.private_models: WeakValueDictionary[Hashable, Model] = WeakValueDictionary()
        self.usage_reports: set[Callable[[], dict[str, Any]]] = set()  # one for each open context
        # WPT expects (limit + 1) / 4 floats to be too many, so 4 must divide limit + 1.
        most = engine.max_tensor_bytes
        self.max_tensor_bytes = most if engine.limits.max_tensor_bytes else (most + 1) // 4 * 4 - 1
