"""The server's settings. Each is also the environment variable WEBNN_<NAME>."""

import os
from pathlib import Path
from typing import Annotated

from platformdirs import user_data_path
from pydantic import Field, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from shaders.target import Variants


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="WEBNN_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    store: str = Field(default_factory=lambda: str(user_data_path("webnn-server") / "graphs"))
    adapter: str | None = None
    variants: Variants | None = None
    fixtures: Annotated[list[Path], NoDecode] = []

    @field_validator("fixtures", mode="before")
    @classmethod
    def _split_paths(cls, value: object) -> object:
        return value.split(os.pathsep) if isinstance(value, str) else value
