"""Options and output that several commands share."""

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Annotated, Any, get_origin

import httpx
import typer
from pydantic.fields import FieldInfo
from rich.console import Console

from webnn_server.app.conformance.implementations import Remote
from webnn_server.app.engine.hub import FORM
from webnn_server.app.engine.sources import local_file, read_graph
from webnn_server.app.errors import InvalidError, shown
from webnn_server.app.graph.model import Graph
from webnn_server.app.importer.progress import shown_progress
from webnn_server.app.settings import Limits, Settings, flag, read_settings

REQUEST_SECONDS = 600
# Names in graphs and fixtures are users' text, so nothing printed is read as markup.
console = Console(markup=False, emoji=False, highlight=False)

AdapterOption = Annotated[
    str | None, typer.Option(help=Settings.model_fields["adapter"].description)
]
VariantsOption = Annotated[
    str | None, typer.Option(help=Settings.model_fields["variants"].description)
]
TuningOption = Annotated[
    str | None, typer.Option(metavar="FOLDER", help=Settings.model_fields["tuning"].description)
]
DimOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=SIZE", help="The size of a named dimension. Repeatable."),
]
MODEL_HELP = f"An ONNX file, a bundle or a .json graph: its path, or {FORM}."
_METAVARS = {
    "record": "FOLDER",
    "tuning": "FOLDER",
    "model": "NAME=PATH",
    "tls_cert": "FILE",
    "tls_key": "FILE",
}


def read_model(source: str, max_tensor_bytes: int) -> Graph:
    """Return the checked graph of a command's model, with an import's progress on a terminal."""
    path = local_file(source)  # a download draws a bar of its own
    with shown_progress() as progress:
        return read_graph(path, max_tensor_bytes=max_tensor_bytes, progress=progress)


def connect(url: str, token: str | None, option: str) -> Remote:
    """Return a client of the server at an address. `option` is the flag that gave the address."""
    if not url.lower().startswith(("http://", "https://")):
        raise InvalidError(f"{option} is {shown(url)}; it should start with http:// or https://")
    headers = {b"authorization": f"Bearer {token}".encode()} if token else {}
    try:
        return Remote(httpx.Client(base_url=url, headers=headers, timeout=REQUEST_SECONDS))
    except httpx.InvalidURL as error:
        raise InvalidError(f"{option} is {shown(url)}: {error}") from None


def _option(name: str, field: FieldInfo) -> Parameter:
    """Make a flag for a setting. It stays text, so that it is parsed as its variable would be."""
    kind: Any = str
    text = field.description or ""
    if field.annotation is bool:
        kind = bool
    elif get_origin(field.annotation) is list:
        kind, text = list[str], f"{text} Repeatable."
    elif field.default is not None and not field.default_factory:
        text = f"{text} Default: {field.default}."
    option = typer.Option(
        flag(name),
        help=text,
        metavar="" if kind is bool else _METAVARS.get(name, name.rpartition("_")[2].upper()),
        rich_help_panel="Limits" if name in Limits.model_fields else "Options",
    )
    return Parameter(
        name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


def with_every_setting(command: Callable[[Settings], None]) -> Callable[..., None]:
    """Turn a function of the settings into a command with a flag for each."""

    def run(**flags: Any) -> None:
        command(read_settings(**flags))

    options = [_option(name, field) for name, field in Settings.model_fields.items()]
    options.sort(key=lambda option: option.name in Limits.model_fields)
    run.__doc__ = command.__doc__
    run.__signature__ = Signature(options)  # type: ignore[attr-defined]
    run.__annotations__ = {option.name: option.annotation for option in options}
    return run
