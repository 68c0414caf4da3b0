"""Options and output that several commands share."""

from typing import Annotated, Any

import typer
from pydantic import ValidationError
from rich.console import Console

from app.errors import InvalidError
from app.settings import Settings

# Names in graphs and fixtures are users' text, so nothing printed is read as markup.
console = Console(markup=False, emoji=False, highlight=False)

AdapterOption = Annotated[
    str | None,
    typer.Option(
        help="Part of an adapter's name, as `info` lists it. OpenGL is taken only if named."
    ),
]
VariantsOption = Annotated[
    str | None, typer.Option(help="Force the `cpu` or the `gpu` kernels. Default: by adapter.")
]


def read_settings(**flags: Any) -> Settings:
    """A flag that was given wins over its WEBNN_* variable."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        setting = f"--{name.replace('_', '-')} or WEBNN_{name.upper()}"
        raise InvalidError(f"{setting} is {problem['input']!r}: {problem['msg']}") from None
