"""Choosing the provider, model and endpoint from the layers of settings."""

from collections.abc import Mapping, Sequence
from itertools import chain

from agenc_es.config import options
from agenc_es.config.files import Layer
from agenc_es.config.keys import Keys
from agenc_es.providers.presets import PRESETS
from agenc_es.util.errors import AgencError, BadInput

_MODEL_LIMITS = ("context_window", "max_output_tokens")
FIELDS = ("provider", "model", "base_url", *_MODEL_LIMITS)
GETTING_STARTED = (
    "No model is set. Run `agenc onboard`, name a local one with --provider ollama (or --base-url URL) --model NAME,\n"
    f"or set one of {', '.join(preset.key_variable for preset in PRESETS.values() if preset.hosted)}."
)


class NoModel(AgencError):
    pass


def choose(layers: Sequence[Layer], environment: Mapping[str, str], keys: Keys) -> Layer:
    """The last layer is the flags. A layer that changes provider drops the earlier layers' model and URL."""
    chosen: Layer = {}
    for layer in layers:
        given = _with_provider({field: layer[field] for field in FIELDS if field in layer}, chosen)
        if _changes_provider(given, chosen):
            chosen = {}
        chosen |= given
    provider = chosen.setdefault("provider", None) or _guess(chosen, environment, keys)
    preset, variable = PRESETS[provider], PRESETS[provider].url_variable
    if environment.get(variable, "").strip() and "base_url" not in layers[-1]:
        chosen["base_url"] = options.checked(options.url, environment[variable], variable)
    chosen = {"model": preset.default_model, "base_url": preset.base_url} | chosen | {"provider": provider}
    if not chosen["base_url"]:
        raise BadInput(f"{provider} needs the server's address. Give --base-url, such as http://localhost:8000/v1.")
    if not chosen["model"]:
        raise BadInput(f"{provider} has no default model. Name one with --model.")
    keys.require(provider, chosen["base_url"])
    return chosen


def _changes_provider(given: Layer, earlier: Layer) -> bool:
    new, old = given.get("provider"), earlier.get("provider")
    if new and not old and PRESETS[new].family and "base_url" not in earlier | given:
        old = _family(earlier.get("model", ""))
    return bool(new and old and new != old)


def _with_provider(given: Layer, earlier: Layer) -> Layer:
    """Take the provider from the model's name, where that names one."""
    model, current = given.get("model", ""), given.get("provider") or earlier.get("provider")
    slash_is_literal = "provider" in given or (current in PRESETS and not PRESETS[current].family)
    for separator in ":" if slash_is_literal else ":/":
        prefix, found, rest = model.partition(separator)
        if found and rest and (named := options.PROVIDER_ALIASES.get(prefix, prefix)) in PRESETS:
            if given.get("provider") == "ollama" != named:  # its models are NAME:TAG
                break
            if given.get("provider", named) != named:
                raise BadInput(
                    f"The model {model} names the provider {named}, but the provider is set to {given['provider']}. "
                    "Change one of them."
                )
            return given | {"provider": named, "model": rest}
    preset = PRESETS.get(current or "")
    at_default_url = preset and preset.family and (earlier | given).get("base_url", preset.base_url) == preset.base_url
    if at_default_url and "provider" not in given and (family := _family(model)):
        return given | {"provider": family}
    return given


def _family(model: str) -> str | None:
    return next((name for name, preset in PRESETS.items() if preset.family and model.startswith(preset.family)), None)


def _guess(chosen: Layer, environment: Mapping[str, str], keys: Keys) -> str:
    """A hosted provider's key goes to another address only if that provider was named."""
    if "base_url" in chosen:
        return "openai-compatible"
    keys.require_readable()
    hosted = [name for name, preset in PRESETS.items() if preset.hosted]
    with_keys = chain(filter(keys.variable_holding, hosted), filter(keys.of, hosted))
    if provider := _family(chosen.get("model", "")) or next(with_keys, None):
        return provider
    if environment.get("OPENAI_COMPATIBLE_BASE_URL", "").strip():
        return "openai-compatible"
    raise NoModel(GETTING_STARTED)
