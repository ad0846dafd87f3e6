"""What is known of a model. It is recorded with each turn, so a replay looks nothing up."""

import re
from collections.abc import Callable

from attrs import evolve

from agenc_es.events.settings import Settings
from agenc_es.events.types import ModelFacts
from agenc_es.providers.presets import PRESETS, preset_of
from agenc_es.providers.server_limits import Limits, ServerLimits
from agenc_es.providers.transport import Transport

_OPENAI_PROMPT_LIMITS = {400_000: 272_000}  # the rest of such a window is reserved for the reply
_OPEN_WEIGHTS = ("gpt-oss", "deepseek-")  # whoever serves one of these chooses its window
_TAKES_IMAGES = re.compile(
    r"claude-|gemini-|gpt-(4o|4\.|[5-9])|^o[34](?!-mini)|grok-[4-9]|deepseek-flash"
    r"|vision|llava|pixtral|gemma-?[34]|llama-?4|[\d-]vl\b"
)


def takes_images(provider: str, model: str) -> bool:
    """A guess from the provider's and the model's names."""
    return provider in ("anthropic", "gemini") or bool(_TAKES_IMAGES.search(model.lower().rpartition("/")[2]))


def preset_facts(settings: Settings) -> ModelFacts:
    """What is known without looking anything up."""
    preset = preset_of(settings.provider)
    return ModelFacts(
        window=preset.context_window,
        source="preset" if preset.context_window else "",
        takes_images=takes_images(settings.provider, settings.model),
        max_images=preset.max_images,
    )


def model_facts(transport: Transport, stop: Callable[[], bool] = lambda: False) -> ModelFacts:
    """Look the model up, unless its window is already known. `stop` ends any wait for the server.

    A server that is not a hosted provider is asked first, since it may give a model less than its full window.
    """
    settings = transport.settings
    facts, server = preset_facts(settings), ServerLimits(transport, stop)
    if settings.context_window or facts.window:
        return facts
    if preset_of(settings.provider).hosted:
        found = _from_catalogue(settings) or server.ask()
    else:
        found = server.ask() or _from_catalogue(settings)
    return evolve(facts, window=found.window, max_output=found.max_output, source=found.source) if found else facts


def _from_catalogue(settings: Settings) -> Limits | None:
    """The catalogue's provider is the preset's, else the one at the address, else the maker of the model."""
    name = settings.model.rpartition("/")[2]
    makers = [each.catalogue_id for each in PRESETS.values() if each.family and name.startswith(each.family)]
    if name.startswith(_OPEN_WEIGHTS) or settings.provider in ("ollama", "lmstudio"):
        makers = []
    queries: list[tuple[str, str | None, str | None]] = []
    if catalogue_id := preset_of(settings.provider).catalogue_id:
        queries.append((settings.model, catalogue_id, None))
    elif settings.base_url.startswith("https://"):
        queries.append((settings.model, None, settings.base_url))
    for model, provider_id, url in (*queries, *((name, maker, None) for maker in makers)):
        from genai_prices.data_snapshot import get_snapshot  # slow, and a local model never needs it

        try:
            _, entry = get_snapshot().find_provider_model(model, None, provider_id, url)
        except LookupError:
            continue
        if window := entry.context_window:
            return Limits(
                "genai-prices", _OPENAI_PROMPT_LIMITS.get(window, window) if name.startswith("gpt-") else window
            )
    return None
