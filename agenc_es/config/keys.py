"""Providers' keys and custom headers: where they come from, and how they are kept from child processes."""

import json
import os
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from agenc_es.config import disk, headers
from agenc_es.providers.addresses import Headers, covers, headers_for
from agenc_es.providers.presets import PRESETS, preset_of
from agenc_es.util.errors import AgencError, BadInput
from agenc_es.util.redaction import Redactor

CREDENTIALS = "credentials.json"
_ALIASES = {"lmstudio": "LM_API_TOKEN", "gemini": "GOOGLE_API_KEY"}
_UNUSED_BUT_SECRET = ("ANTHROPIC_AUTH_TOKEN", "OPENAI_ADMIN_KEY")


class Keys:
    """The environment's keys, then those saved in `home`, if that is given.

    A broken credentials file is reported when a key is needed, so that there is a redactor to report it with.
    """

    def __init__(self, environment: Mapping[str, str], home: Path | None = None) -> None:
        self.environment = environment
        self._names = {*(preset.key_variable for preset in PRESETS.values()), *_ALIASES.values(), *_UNUSED_BUT_SECRET}
        self._saved: dict[str, str] = {}
        self._read_error: BadInput | None = None
        try:
            self._saved = read_saved(home) if home else {}
        except BadInput as error:
            self._read_error = error
        in_environment = (environment.get(name, "").strip() for name in self._names)
        self.redactor = Redactor.of([*in_environment, *self._saved.values()])
        self.headers: dict[str, dict[str, str]] = {}  # by address, with the values of their variables
        self._header_errors: dict[str, BadInput] = {}
        if home and os.path.isfile(path := home / "config.toml"):  # for the commands that load no config
            with suppress(BadInput, ValueError, RecursionError):  # loading it reports these
                self.use_headers(headers.read(tomllib.loads(disk.read(path)).get("headers", {}), path))

    def use_headers(self, configured: Headers) -> None:
        """Fill in the config's headers. From now on their variables are withheld, whichever address a run uses."""
        self._names |= (names := headers.variables(configured))
        values = (self.environment.get(name, "").strip() for name in names)
        self.redactor.add([*values, *headers.written_secrets(configured)])
        self.headers, self._header_errors = {}, {}
        for address, table in configured.items():
            try:
                self.headers[address] = headers.filled(address, table, self.environment)
            except BadInput as error:
                self._header_errors[address] = error

    def headers_at(self, base_url: str) -> dict[str, str]:
        """The custom headers of a model's requests. Raises if one of their variables cannot be used."""
        url = f"{base_url}/v1"  # the Messages format adds this to an address that lacks it
        for address, error in self._header_errors.items():
            if covers(address, url):
                raise error
        return headers_for(url, self.headers)

    def variable_holding(self, provider: str) -> str:
        """The name of the variable that holds the provider's key, or an empty string."""
        names = preset_of(provider).key_variable, _ALIASES.get(provider, "")
        return next((name for name in names if self.environment.get(name, "").strip()), "")

    def of(self, provider: str) -> str:
        """The provider's key, or an empty string."""
        if name := self.variable_holding(provider):
            return self.environment[name].strip()
        return self._saved.get(provider, "")

    def require_readable(self) -> None:
        """A run must not start with an unreadable credentials file, since it could not redact the keys in it."""
        if self._read_error:
            raise self._read_error

    def require(self, provider: str, base_url: str) -> None:
        self.require_readable()
        if "authorization" in self.headers_at(base_url):  # it takes the key's place
            return
        if not (key := self.of(provider)) and preset_of(provider).hosted:
            raise AgencError(
                f"{provider} needs a key. Set {preset_of(provider).key_variable}, run `agenc onboard`, "
                "or choose another --provider."
            )
        if not is_well_formed(key):
            source = self.variable_holding(provider) or f"The entry for {provider} in {CREDENTIALS}"
            raise AgencError(f"{source} holds a space or a character that no key has. Copy the key again.")

    def withheld(self) -> dict[str, str]:
        """The environment without any variable that holds a key, whatever its name."""
        return {
            name: value
            for name, value in self.environment.items()
            if name not in self._names and not self.redactor.finds(value.encode(errors="replace"))
        }


def read_saved(home: Path) -> dict[str, str]:
    """The keys that `agenc onboard` saved, by provider. An error never quotes the file."""
    if not os.path.lexists(path := home / CREDENTIALS):
        return {}
    try:
        saved = json.loads(disk.read(path))
    except (ValueError, RecursionError):
        saved = None
    if not isinstance(saved, dict) or not all(isinstance(key, str) for key in saved.values()):
        raise BadInput(
            f'{path} is not JSON of the form {{"PROVIDER": "KEY"}}. Fix it, or remove it and run `agenc onboard`.'
        )
    return {provider: key.strip() for provider, key in saved.items()}


def is_well_formed(key: str) -> bool:
    return all("!" <= character <= "~" for character in key)
