"""The adapter's options (`--ak`) and model (`-m`), checked before any trial starts."""

import shlex
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from harbor.agents.options import InstalledAgentOptions
from pydantic import Field, field_validator, model_validator

from agenc_es import __version__
from agenc_es.config import options, own_prompt
from agenc_es.events.settings import Ablation, Effort
from agenc_es.providers.presets import PRESETS
from agenc_es.trials.bundle import archive
from agenc_es.util.errors import BadInput

# The adapter reads the result, and finds the key and the session, by way of these.
_RESERVED_FLAGS = ("--output-format", "--input-format", "--provider", "--model", "--base-url", "--resume", "--continue")


class AgentOptions(InstalledAgentOptions):
    reasoning_effort: Effort | None = Field(default=None, description="Default: the model's own.")
    version: str | None = Field(default=None, description="Refuse to run any other version of agenc.")
    cli_deadline: bool = Field(default=True, description="Tell agenc the trial's deadline, less the margin.")
    deadline_margin_sec: float = Field(default=2, ge=0, allow_inf_nan=False, description="How early agenc stops.")
    ablate: list[Ablation] = Field(default=[], description="Fixes to turn off, separated by commas.")
    system_prompt_file: Path | None = Field(default=None, description="A file on the host, in place of agenc's prompt.")
    append_system_prompt: str | None = Field(default=None, description="Text for the end of the system prompt.")
    tools: list[str] | None = Field(default=None, description="The only tools to offer, separated by commas.")
    capture: bool = Field(default=True, description="Record which files change. It uses the task's time.")
    with_files: bool = Field(default=False, description="Keep the workspace's files in the transcript.")
    extra_args: list[str] = Field(default=[], description="More flags for agenc, as in a shell or as a JSON list.")
    bundle: Path | None = Field(default=None, description="A bundle to upload, in place of building one.")
    gateway: str | None = Field(default=None, description="The address of `agenc gateway`, as a trial reaches it.")

    @field_validator("ablate", mode="before")
    @classmethod
    def _names(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("tools", mode="before")
    @classmethod
    def _tools(cls, value: object) -> object:
        """Which MCP servers there are depends on the task."""
        names = None if value is None else options.tool_names(value)
        try:
            own_prompt.check_tools((name for name in names or () if not name.startswith(("mcp.", "mcp__"))), ())
        except BadInput as error:
            raise ValueError(str(error)) from None
        return names

    @field_validator("system_prompt_file")
    @classmethod
    def _readable(cls, path: Path | None) -> Path | None:
        if path is None or str(path) == options.DEFAULT:
            return None
        try:
            own_prompt.read_file(path := path.expanduser())
        except BadInput as error:
            raise ValueError(str(error)) from None
        return path

    @field_validator("extra_args", mode="before")
    @classmethod
    def _words(cls, value: object) -> object:
        return shlex.split(value) if isinstance(value, str) else value

    @field_validator("extra_args")
    @classmethod
    def _not_reserved(cls, words: list[str]) -> list[str]:
        if taken := [word for word in words if word.partition("=")[0] in _RESERVED_FLAGS]:
            raise ValueError(f"{taken[0]} is set by the adapter. Leave it out of extra_args")
        return words

    @field_validator("base_url", "gateway")
    @classmethod
    def _address(cls, value: str | None) -> str | None:
        try:
            return None if value is None else options.url(value)
        except ValueError as error:
            raise ValueError(f"give {error}") from None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.with_files and not self.capture:
            raise ValueError("with_files keeps the files that are captured. Leave out capture=false")
        if self.gateway and self.base_url:
            raise ValueError("a gateway chooses the provider's address. Leave out base_url")
        if self.gateway and ((parts := urlsplit(self.gateway)).scheme != "http" or parts.path):
            raise ValueError("give the gateway as http://HOST:PORT")
        try:
            found = archive.read(self.bundle).version if self.bundle else __version__
        except BadInput as error:
            raise ValueError(str(error)) from None
        if self.version not in (None, found) and not self.skip_install:
            raise ValueError(f"this is agenc {found}. Install {self.version}, or give its bundle as --ak bundle=FILE")
        return self


def provider_and_model(name: str | None) -> tuple[str, str]:
    prefix, _, model = (name or "").partition("/")
    provider = options.PROVIDER_ALIASES.get(prefix, prefix)
    if provider not in PRESETS or not model:
        raise ValueError(f"Give the model as -m PROVIDER/MODEL, where PROVIDER is one of {', '.join(PRESETS)}.")
    return provider, model
