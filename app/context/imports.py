"""An `import` request: an ONNX model as a bundle, remembered for the client that sent it."""

import asyncio
import hashlib
import json
from dataclasses import dataclass, field, replace
from typing import Any

from webnn_server.app.context import frames
from webnn_server.app.context.constants import Constant, Content
from webnn_server.app.context.frames import ProtocolError
from webnn_server.app.context.holdings import Holdings, Memory
from webnn_server.app.engine.callers import CALLER
from webnn_server.app.engine.imports import Importer, Report
from webnn_server.app.errors import MissingExtraError, NotFoundError
from webnn_server.app.importer.choices import Choices
from webnn_server.app.settings import Limits

# About what the objects of a report take, for each byte of its JSON.
_REPORT_SWELLING = 8


@dataclass(eq=False)
class ImportedModel(Content):
    """Its data is the bundle, which a refused model lacks."""

    report: Report = field(kw_only=True)

    @property
    def size(self) -> int:
        return len(self.data) + self.report.size * _REPORT_SWELLING


class ImportJob:
    def __init__(
        self, request: frames.Import, limits: Limits, holdings: Holdings, memory: Memory
    ) -> None:
        self.findings: dict[str, Any] = {}  # for the reply, or for its error
        self._request, self._limits = request, limits
        self._holdings, self._memory = holdings, memory
        self._client = CALLER.get().client
        self._files = [request.model, *request.data.values()]
        if len({type(file) for file in self._files}) > 1:
            raise ProtocolError("an import names some files by handle, and some by digest")

    async def run(self, importer: Importer | None) -> ImportedModel:
        if not importer:
            raise MissingExtraError("only a server imports through a context")
        try:
            model = await asyncio.to_thread(self._find_or_import, importer)
        except asyncio.CancelledError:  # the server is stopping, and would wait for the thread
            CALLER.get().is_gone = True
            raise
        self.findings = model.report.findings
        if error := model.report.error:
            raise error
        return model

    def _find_or_import(self, importer: Importer) -> ImportedModel:
        request, remembered = self._request, self._memory.remembered
        choices = replace(
            Choices.read(request.dim, request.set, request.result), ranks=request.rank
        )
        self._limits.require("max_operators", len(request.data), "the import has {} data files")
        handles = [file for file in self._files if isinstance(file, int)]
        files = [self._holdings.get_as(Constant, x, is_fatal=False).content for x in handles]
        size = sum(len(file.data) for file in files)
        self._limits.require("max_body_bytes", size, "the model's files have {} bytes")
        key = self._key(
            [file.freeze().hex() for file in files] or [str(x).lower() for x in self._files]
        )
        known = remembered.find(self._client, key)
        if not isinstance(known, ImportedModel):
            if not files:
                raise NotFoundError("this client has not had the model imported; send its files")
            known = self._import(importer, files, choices)
            known.digest = key
        if known.report.needs_choices:
            for file in files:  # the client will be back, with its choices
                remembered.seal(self._client, file)
        if known.report.needs_choices or not known.report.error:
            remembered.keep(self._client, known)
        return known

    def _key(self, digests: list[str]) -> bytes:
        """Of this client alone, or the time of an import would show what others have imported.

        It is longer than the digest of any constant.
        """
        asked = self._request.model_dump(include={"dim", "set", "result", "rank"})
        text = json.dumps([self._client, digests, list(self._request.data), asked])
        return b"import " + hashlib.sha256(text.encode()).digest()

    def _import(self, importer: Importer, files: list[Content], choices: Choices) -> ImportedModel:
        model, *others = (file.data for file in files)
        data = dict(zip(self._request.data, others, strict=True))
        with importer.spooled(model, data) as upload:
            imported = importer.attempt(upload, choices)
        size = len(imported.bundle)
        self._limits.require("max_host_bytes", size, "this needs about {} bytes of host memory")
        # A copy, since a mapping would hold a file descriptor for as long as it is remembered.
        with self._memory.host.hold(size):
            return ImportedModel(memoryview(imported.bundle[:]), report=imported.report)
