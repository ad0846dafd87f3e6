"""Asking for a provider, a key and a model. Nothing is saved until that model has answered."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from attrs import evolve

from agenc_es.config import files, options, saving
from agenc_es.config.files import Layer
from agenc_es.config.home import agenc_home, user_home
from agenc_es.config.keys import CREDENTIALS, Keys, is_well_formed
from agenc_es.config.load import Config
from agenc_es.config.project import workspace_at
from agenc_es.events.settings import Settings
from agenc_es.events.types import ModelFailed
from agenc_es.harness import setup_checks, trial_turn
from agenc_es.harness.setup_checks import Check
from agenc_es.providers import probe
from agenc_es.providers.presets import PRESETS
from agenc_es.ui import checks, plain, questions
from agenc_es.util.errors import BadInput

_LOCAL = {"ollama": "Get one with `ollama pull NAME`.", "lmstudio": "Download one in LM Studio."}
_DETECT_SECONDS, _LIST_SECONDS = 2.0, 15.0
_KEPT = ("reasoning_effort", "stall_timeout", "sandbox_mode", "deny", "max_budget_usd")  # whichever model is chosen

_Working = tuple[Settings, str, list[Check]]  # the settings of a model that answered, its key, and what was found


def run_onboarding() -> int:
    keys = Keys(os.environ, home := agenc_home())
    keys.require_readable()
    config = files.read(path, plain.note, user_home()) if os.path.lexists(path := home / "config.toml") else {}
    try:
        settings, key, found = _Wizard(config, keys).run()
    except (EOFError, KeyboardInterrupt):
        print(flush=True)
        plain.note("Stopped. Nothing was changed.")
        return 130
    _save(home, settings, "" if key == keys.of(settings.provider) else key, keys)
    checks.show(sandbox := setup_checks.of_sandbox(settings))
    if any(check.status == "fail" for check in (*found, sandbox)):
        plain.say("Fix what failed above, then check again with `agenc doctor`.")
    else:
        plain.say('Ready. In a project, run `agenc`, or `agenc -p "a task"`.')
    return 0


class _Wizard:
    def __init__(self, config: Layer, keys: Keys) -> None:
        self._config, self._keys = config, keys
        self._typed: dict[str, str] = {}  # keys, by provider, so that another try need not paste one again
        self._running: dict[str, list[str] | ModelFailed] = {}

    def run(self) -> _Working:
        plain.say("Setting up agenc. Ctrl-C leaves everything as it was.\n")
        self._detect_servers()
        statuses = {name: self._status(name) for name in PRESETS}
        likely = [*filter(self._keys.of, PRESETS), *self._running, *PRESETS]
        provider = self._config.get("provider", likely[0])
        while True:
            provider = questions.pick("Provider", statuses, provider)
            outcome = self._attempt(provider)
            if not isinstance(outcome, str):
                return outcome
            plain.say(f"That did not work. {outcome}".rstrip())
            plain.say("Try again, or press Ctrl-C to stop.\n")

    def _detect_servers(self) -> None:
        for name in _LOCAL:
            found = probe.list_models(self._endpoint(name), self._keys.of(name), _DETECT_SECONDS, self._keys.headers)
            if isinstance(found, list) or found.kind == "auth":
                self._running[name] = found

    def _status(self, provider: str) -> str:
        if provider in _LOCAL:
            return f"running at {self._endpoint(provider).base_url}" if provider in self._running else "not running"
        if variable := self._keys.variable_holding(provider):
            return f"{variable} is set"
        if self._keys.of(provider):
            return "a key is saved"
        return "" if PRESETS[provider].base_url else "llama.cpp, vLLM, a gateway"

    def _endpoint(self, provider: str) -> Settings:
        """Where a run would go, and the model that it would ask for."""
        preset, known = PRESETS[provider], self._config if self._config.get("provider") == provider else {}
        url = _address_in_environment(provider) or known.get("base_url", preset.base_url)
        kept = {field: self._config[field] for field in _KEPT if field in self._config}
        model = known.get("model", preset.default_model)
        return Settings(provider=provider, model=model, base_url=url, **kept, chosen=tuple(kept))

    def _attempt(self, provider: str) -> _Working | str:
        """A string says why it did not work."""
        settings, hosted = self._endpoint(provider), PRESETS[provider].hosted
        if not hosted and provider not in self._running and not _address_in_environment(provider):
            settings = evolve(settings, base_url=_ask_address(settings.base_url))
        elif settings.base_url != PRESETS[provider].base_url:
            plain.say(f"Using {settings.base_url}.")
        needs_none = provider in _LOCAL or "authorization" in self._keys.headers_at(settings.base_url)
        key = self._keys.of(provider) if needs_none else self._ask_key(provider, required=hosted)
        listed = probe.list_models(settings, key, _LIST_SECONDS, self._keys.headers)
        if provider in _LOCAL and isinstance(listed, ModelFailed) and listed.kind == "auth":
            key = self._ask_key(provider, required=True)
            listed = probe.list_models(settings, key, _LIST_SECONDS, self._keys.headers)
        if isinstance(listed, ModelFailed):
            # A key may be barred from listing and yet allowed to call, and some servers have no list.
            if listed.kind == "connection" or (listed.kind == "auth" and not listed.message.startswith("HTTP 403")):
                return listed.message
            plain.say(f"The models cannot be listed. {listed.message}")
            listed = []
        elif not listed and provider in _LOCAL:
            return f"The server has no models. {_LOCAL[provider]}"
        default = settings.model or next(iter(listed), "")
        settings = evolve(settings, model=questions.pick("Model", dict.fromkeys(listed, ""), default, others=True))
        print(plain.safe(f"Trying {settings.model} with one small task..."), flush=True)
        found = self._try(settings, key)
        for check in found:
            checks.show(check)
        return (settings, key, found) if any(check[:2] == ("reply", "ok") for check in found) else ""

    def _try(self, settings: Settings, key: str) -> list[Check]:
        """The checks of `agenc doctor`, in a store that is thrown away, since nothing may be written yet."""
        typed = key != self._keys.of(settings.provider)
        keys = Keys({**os.environ, PRESETS[settings.provider].key_variable: key}, agenc_home()) if typed else self._keys
        config = Config(settings=settings, prices=self._config.get("prices", {}), instruction_bytes=0)
        with tempfile.TemporaryDirectory(prefix="agenc-") as store:
            trial = trial_turn.take(config, keys, Path(store).resolve(), workspace_at().root)
        return list(setup_checks.of_turn(trial, config, keys, key_source="what you typed" if typed else ""))

    def _ask_key(self, provider: str, *, required: bool) -> str:
        known, hint = self._keys.of(provider), "" if required else "; Enter for none"
        if provider in self._typed:
            known, hint = self._typed[provider], "; Enter keeps the last one"
        elif known:
            hint = f"; Enter uses {self._keys.variable_holding(provider) or 'the saved one'}"
        while True:
            typed = questions.ask_secret(f"Key for {provider} (not shown{hint})")
            if not is_well_formed(key := typed or known):
                plain.say("That contains a space or a character that no key has. Copy the key again.")
            elif key or not required:
                self._typed |= {provider: typed} if typed else {}
                return key


def _address_in_environment(provider: str) -> str:
    given = os.environ.get(variable := PRESETS[provider].url_variable, "").strip()
    return options.checked(options.url, given, variable) if given else ""


def _ask_address(default: str) -> str:
    while True:
        try:
            return str(options.checked(options.url, questions.ask("The server's address", default), "The address"))
        except BadInput as error:
            plain.say(str(error))


def _save(home: Path, settings: Settings, new_key: str, keys: Keys) -> None:
    provider, choice = settings.provider, {"provider": settings.provider, "model": settings.model}
    # A variable moves a hosted provider for as long as it is set. Any other server is where it was found.
    if not PRESETS[provider].hosted:
        choice["base_url"] = settings.base_url
    commented_out = saving.save(home, choice, new_key)
    plain.say(f"The model answered. Saved {provider} and {settings.model} in {home / 'config.toml'}.")
    if commented_out:
        plain.say(f"Commented out these settings, which were for another provider: {', '.join(commented_out)}.")
    if new_key:
        plain.say(f"Saved the key in {home / CREDENTIALS}, which only you can read.")
    for variable in _overriding_variables(choice, keys.variable_holding(provider) if new_key else ""):
        plain.say(f"{variable} is set, and overrides what was saved. Unset it to use the saved value.")


def _overriding_variables(choice: Mapping[str, str], key_variable: str) -> list[str]:
    variables = {option.variable: choice[option.field] for option in options.OPTIONS if option.field in choice}
    differing = [name for name, saved in variables.items() if os.environ.get(name, "").strip() not in ("", saved)]
    return [*differing, key_variable] if key_variable else differing
