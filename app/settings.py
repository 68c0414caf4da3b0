"""The server's settings. Each is also a flag of `serve` and the variable WEBNN_<NAME>."""

import os
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from platformdirs import user_cache_path, user_data_path
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from webnn_server.app.errors import InvalidError, TooLargeError
from webnn_server.app.errors import Path as RequestPath
from webnn_server.app.machine import total_memory
from webnn_server.app.store.names import NAME, NAME_RULE
from webnn_server.shaders.target import Variants

ByteCount = Annotated[ByteSize, Field(gt=0)]
Count = Annotated[int, Field(gt=0)]
Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]

# The supervisor, an idle worker with its driver, and room for a compile.
_PROCESS_BYTES = 384 << 20
SHADER_BYTES = 1_300_000  # about what a driver keeps for one
SOFTWARE_MAX_WORK = 1e13
GPU_MAX_WORK = 1e15

FilePath = Annotated[Path, AfterValidator(Path.expanduser)]


def flag(setting: str) -> str:
    return "--" + setting.replace("_", "-")


@lru_cache(64)
def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost" or host.lower().endswith(".localhost")


def _setting(default: Any, description: str) -> Any:
    return Field(default, description=description)


def _shared_memory(total: int) -> int:
    """Return the memory that the limits divide, which is what the processes themselves leave."""
    return max(total - _PROCESS_BYTES, total // 4)


def _by_memory(rule: Callable[[int], int], description: str) -> Any:
    """Declare a limit whose default follows from the shared memory."""
    return Field(
        default_factory=lambda given: rule(_shared_memory(given.get("max_memory_bytes", 1 << 30))),
        description=description,
    )


class Limits(BaseModel):
    """How much clients may ask for."""

    model_config = ConfigDict(validate_default=True)

    max_memory_bytes: ByteCount = Field(
        default_factory=lambda: ByteSize(total_memory()),
        description="The server's memory in all, from which the defaults of the other limits on "
        "memory follow. Default: the machine's, or the container's.",
    )
    max_body_bytes: ByteCount = _setting("4GiB", "Any request body.")
    max_json_bytes: ByteCount = _setting("512MiB", "A JSON request body.")
    max_json_values: Count = _setting(
        40_000_000, "Values in a JSON body or reply. A list or an object counts as four."
    )
    max_json_depth: Annotated[int, Field(gt=0, le=200)] = _setting(64, "Nesting in a JSON body.")
    max_operators: Count = _setting(100_000, "Operators in a graph, and inputs and constants too.")
    max_primitives: Count = _setting(1_000_000, "Primitives that the compiler lowers a graph to.")
    max_tensor_bytes: ByteCount | None = _setting(
        None, "One tensor. Default: what the adapter binds."
    )
    max_work: Amount | None = _setting(
        None,
        "Estimated scalar operations of one compute. "
        "Default: 1e13 on a software adapter, 1e15 on a GPU.",
    )
    max_device_bytes: ByteCount | None = _setting(
        None, "Device memory in all. Default: 2/5 of the memory; 8GiB on a graphics card."
    )
    max_context_bytes: ByteCount | None = _setting(
        None, "Device memory of one context or one call. Default: half of all, raised toward 4GiB."
    )
    max_host_bytes: ByteCount = _by_memory(
        lambda memory: memory // 5,
        "Host memory for requests in progress and contexts. Default: 1/5 of the memory.",
    )
    max_contexts: Count = _setting(256, "Open contexts.")
    max_queue: Count = _setting(256, "HTTP requests in progress or waiting for the device.")
    max_batch: Count = _setting(32, "Calls of one model that run together; 1 turns that off.")
    max_loaded_graphs: Count = _setting(256, "Stored graphs that are kept compiled.")
    max_pipelines: Count = _by_memory(
        lambda memory: min(max(memory // 10 // SHADER_BYTES, 128), 2048),
        "Compiled shaders, in all and of one graph. Default: by the memory, from 128 to 2048.",
    )
    max_store_bytes: ByteCount = _setting("64GiB", "All the bundles in the store.")
    max_record_bytes: ByteCount = _setting("4GiB", "All the files that `--record` saves.")
    max_imports: Count = _setting(2, "ONNX imports that run at once. The others wait.")
    max_import_seconds: Amount = _setting(600, "The time of one ONNX import.")
    max_import_bytes: ByteCount = _by_memory(
        lambda memory: memory // 2, "The memory of one ONNX import. Default: 1/2 of the memory."
    )

    def for_adapter(self, adapter_type: str) -> Self:
        """Fill in the defaults that depend on the kind of adapter."""
        device = _shared_memory(self.max_memory_bytes) * 2 // 5
        # wgpu cannot tell a card's own memory.
        device = self.max_device_bytes or (8 << 30 if adapter_type == "DiscreteGPU" else device)
        work = SOFTWARE_MAX_WORK if adapter_type == "CPU" else GPU_MAX_WORK
        defaults = {
            "max_device_bytes": device,
            "max_context_bytes": self.max_context_bytes or max(device // 2, min(device, 4 << 30)),
            "max_work": self.max_work or work,
        }
        return self.model_copy(update=defaults)

    def require(self, limit: str, amount: float, what: str, path: RequestPath = ()) -> None:
        """Refuse an `amount` past the setting named `limit`. `what` has a {} for the amount."""
        allowed = getattr(self, limit)
        if allowed is not None and amount > allowed:
            stated = f"{int(amount):,}".join(what.rsplit("{}", 1))
            raise TooLargeError(f"{stated}; the limit is {int(allowed):,} ({flag(limit)})", path)


def _origin(text: str) -> str:
    """As a browser would send it."""
    parts = urlsplit(text.lower())
    if text in ("*", "null"):
        return text
    if not parts.scheme or not parts.hostname or parts.path.strip("/") or "*" in text:
        raise ValueError("it should be a scheme and a host, like https://example.com, or * alone")
    is_usual_port = parts.port == {"http": 80, "https": 443}.get(parts.scheme, -1)
    return f"{parts.scheme}://{parts.netloc.rpartition(':')[0] if is_usual_port else parts.netloc}"


def _host(text: str) -> str:
    name = urlsplit(text if "//" in text else f"//{text}").hostname
    if not name or ("*" in name and name != "*"):
        raise ValueError("it should be a host name, like gpu.example.com, or * alone")
    return name


def _token(secret: SecretStr) -> SecretStr:
    token = secret.get_secret_value().strip()
    # Browsers send it as a WebSocket subprotocol and in the polyfill's URL, with no escapes.
    if not re.fullmatch(r"[\w.~-]+", token, re.ASCII):
        raise ValueError("use only letters, digits and -._~, as `openssl rand -hex 32` does")
    return SecretStr(token)


def _split_at(separator: str) -> BeforeValidator:
    def split(value: Any) -> list[str]:
        items = value if isinstance(value, list | tuple) else [value]
        parts = (part.strip() for item in items for part in str(item).split(separator))
        return [part for part in parts if part]

    return BeforeValidator(split)


HUB_PREFIX = "hf:/"  # of a model's name; a `Path` keeps only one of the two slashes


class ModelFile(NamedTuple):
    name: str
    source: str  # a path, or a name on the Hub


def _anchored(source: str) -> str:
    """Make a path absolute, since Ray's replicas have other working folders.

    A name on the Hub stays as it is, and so does what may be one that lacks its prefix.
    """
    path = Path(os.path.expanduser(source))  # noqa: PTH111  # a shell leaves `NAME=~` alone
    may_be_name = len(path.parts) > 1 and not os.path.lexists(path.parts[0])
    return source if may_be_name or source.startswith(HUB_PREFIX) else str(path.absolute())


def _model_files(given: Any) -> list[ModelFile]:
    """A variable lists them with commas, which a path may have too. YAML may give a mapping."""
    if isinstance(given, Mapping):
        given = [f"{name}={path}" for name, path in given.items()]
    elif not isinstance(given, list | tuple):
        given = re.split(r",(?=[^,=/]*=)", str(given))
    paths: dict[str, str] = {}
    for item in given:
        pair = item if isinstance(item, tuple) else str(item).partition("=")[::2]
        name, text = (str(part).strip() for part in pair)
        if not (NAME.fullmatch(name) and text):
            raise ValueError(f"each should be NAME=PATH, where a name is {NAME_RULE}")
        path = _anchored(text)
        if paths.setdefault(name, path) != path:
            raise ValueError(f"the name {name} is given two files")
    return [ModelFile(*pair) for pair in paths.items()]


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="WEBNN_", env_ignore_empty=True)

    host: str = _setting("127.0.0.1", "The address to listen on.")
    port: Annotated[int, Field(ge=0, le=65535)] = _setting(8000, "The port to listen on.")
    tls_cert: FilePath | None = _setting(
        None, "Serve https and wss with this certificate chain, in PEM."
    )
    tls_key: FilePath | None = _setting(
        None, "Its private key in PEM, unless that file has it too."
    )
    store: str = Field(
        default_factory=lambda: str(user_data_path("webnn-server") / "graphs"),
        description="Where graphs are kept: a folder or an s3:// URL. Default: your data folder.",
    )
    model: Annotated[list[ModelFile], NoDecode, BeforeValidator(_model_files)] = _setting(
        [], "A name to serve, and its ONNX file, bundle or hf://OWNER/REPO[@REVISION]/FILE."
    )
    adapter: str | None = _setting(
        None, "Part of an adapter's name, or its #number, as `info` lists them."
    )
    variants: Variants | None = _setting(
        None, "Force the `cpu` or the `gpu` kernels. Default: by adapter."
    )
    tuning: Path = Field(
        default_factory=lambda: user_cache_path("webnn-server") / "tuning",
        description="The folder where `tune` keeps its results. Default: your cache folder.",
    )
    fixtures: Annotated[list[Path], NoDecode, _split_at(os.pathsep)] = _setting(
        [], "A further folder of test suites."
    )
    record: FilePath | None = _setting(
        None, "Save each graph that a context runs, with its first inputs, in this folder."
    )

    token: Annotated[SecretStr, AfterValidator(_token)] | None = _setting(
        None, "The bearer token to require. Default: none on loopback, a new one elsewhere."
    )
    no_auth: bool = _setting(False, "Require no token, whatever the address.")
    allow_origin: Annotated[
        list[Annotated[str, AfterValidator(_origin)]], NoDecode, _split_at(",")
    ] = _setting([], "An origin whose pages may call, besides loopback, or * for all.")
    allow_host: Annotated[list[Annotated[str, AfterValidator(_host)]], NoDecode, _split_at(",")] = (
        _setting([], "A name that the Host header may have, besides loopback, or * for all.")
    )

    deadline_seconds: Amount = _setting(3600, "A job that takes longer on the device is stopped.")
    stall_seconds: Amount = _setting(60, "How long a client may pause within a body or a reply.")
    drain_seconds: Count = _setting(30, "How long requests in progress get after SIGTERM.")
    log_format: Literal["text", "json"] | None = _setting(
        None, "`text` or `json`. Default: text on a terminal, otherwise json."
    )
    log_level: Literal["debug", "info", "warning", "error"] = _setting(
        "info", "`debug`, `info`, `warning` or `error`. Requests are logged at info."
    )

    @property
    def hang_seconds(self) -> float:
        """How long one slice of a job may take before the worker is restarted."""
        return min(max(self.deadline_seconds, 30), 300)

    @property
    def lacks_token(self) -> bool:
        return not (self.token or self.no_auth or is_loopback(self.host))

    @model_validator(mode="after")
    def _one_way_of_access(self) -> "Settings":
        if self.token and self.no_auth:
            raise ValueError("a token is set, and so is --no-auth; choose one")
        return self

    @model_validator(mode="after")
    def _key_with_its_certificate(self) -> "Settings":
        if self.tls_key and not self.tls_cert:
            raise ValueError("--tls-key is set, but --tls-cert is not")
        return self


def read_settings(**flags: Any) -> Settings:
    """A flag that was given wins over its WEBNN_* variable."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ")
        if not problem["loc"]:
            raise InvalidError(reason) from None
        name = str(problem["loc"][0])
        value = "not usable" if name == "token" else repr(problem["input"])
        raise InvalidError(f"{flag(name)} or WEBNN_{name.upper()} is {value}: {reason}") from None
