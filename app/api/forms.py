"""The multipart form of an import, streamed into one file."""

import asyncio
from typing import IO

from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from webnn_server.app.engine.imports import Upload
from webnn_server.app.errors import InvalidError, UnreadableError, shown
from webnn_server.app.settings import Limits

FORM = "multipart/form-data"
_USAGE = "as `curl -F model=@model.onnx -F data=@model.onnx.data` does"
_BATCH_BYTES = 1 << 20
_LONGEST_FILE_NAME = 1024


class _Parts:
    """The multipart parser's callbacks, which append each part to `file` and record its span."""

    def __init__(self, file: IO[bytes], limits: Limits) -> None:
        self.model: slice | None = None
        self.data: dict[str, slice] = {}
        self.has_ended = False
        self._file, self._limits = file, limits
        self._field = self._value = self._disposition = b""
        self._data_name: str | None = None
        self._start = 0

    def on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._field += data[start:end]

    def on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def on_header_end(self) -> None:
        if self._field.lower() == b"content-disposition":
            self._disposition = self._value
        self._field = self._value = b""

    def on_headers_finished(self) -> None:
        options = parse_options_header(self._disposition)[1]
        part, file_name = (
            options.get(key, b"").decode(errors="replace") for key in (b"name", b"filename")
        )
        if part not in ("model", "data"):
            raise InvalidError(
                f"the form has a part {shown(part)}; it takes `model` and `data`, "
                "and name, dim, set and result go in the query"
            )
        if part == "model" and self.model:
            raise InvalidError("the form has two parts `model`; external data goes in parts `data`")
        if part == "data":
            self._check_data_name(file_name)
        self._data_name = file_name if part == "data" else None
        self._disposition, self._start = b"", self._file.tell()

    def _check_data_name(self, name: str) -> None:
        if not 0 < len(name) <= _LONGEST_FILE_NAME:
            raise InvalidError(f"send each part `data` under its file name, {_USAGE}")
        if name in self.data:
            raise InvalidError(f"two parts `data` have the file name {shown(name)}")
        self._limits.require("max_operators", len(self.data) + 1, "the form has {} data files")

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        self._file.write(memoryview(data)[start:end])

    def on_part_end(self) -> None:
        span = slice(self._start, self._file.tell())
        if self._data_name is None:
            self.model = span
        else:
            self.data[self._data_name] = span

    def on_end(self) -> None:
        self.has_ended = True
        self._file.flush()


def _parser(boundary: bytes, parts: _Parts) -> MultipartParser:
    return MultipartParser(
        boundary,
        {
            "on_header_field": parts.on_header_field,
            "on_header_value": parts.on_header_value,
            "on_header_end": parts.on_header_end,
            "on_headers_finished": parts.on_headers_finished,
            "on_part_data": parts.on_part_data,
            "on_part_end": parts.on_part_end,
            "on_end": parts.on_end,
        },
    )


async def receive_form(request: Request, file: IO[bytes], limits: Limits) -> Upload:
    """Stream an import's form into `file`, and return where its model and data files lie."""
    kind, options = parse_options_header(request.headers.get("content-type"))
    if kind != FORM.encode() or not options.get(b"boundary"):
        raise UnreadableError(f"send the model as {FORM} with a boundary, {_USAGE}")
    parts, pending = _Parts(file, limits), bytearray()
    try:
        parser = _parser(options[b"boundary"], parts)
        async for chunk in request.stream():
            pending += chunk
            if len(pending) >= _BATCH_BYTES:
                await asyncio.to_thread(parser.write, bytes(pending))
                pending.clear()
        await asyncio.to_thread(parser.write, bytes(pending))
    except FormParserError as error:
        raise UnreadableError(f"the form cannot be read: {error}") from None
    if not parts.has_ended:
        raise UnreadableError("the form is cut short: it lacks its closing boundary")
    if not parts.model:
        raise InvalidError(f"send the ONNX file as the part `model`, {_USAGE}")
    return Upload(file.fileno(), parts.model, parts.data)
