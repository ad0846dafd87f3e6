"""Token counts and stated costs, in the shapes that providers and compatible servers give them."""

from agenc_es.events.parts import Usage
from agenc_es.projections.json_values import as_object
from agenc_es.providers.wire import Json, token_count

# Where each count may be. Chat Completions and Responses servers borrow each other's names, and Anthropic's.
_INPUT = ("prompt_tokens", "input_tokens")
_OUTPUT = ("completion_tokens", "output_tokens")
_CACHED = ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
_WRITTEN = ("cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens")
_DETAILS = ("prompt_tokens_details", "input_tokens_details", "completion_tokens_details", "output_tokens_details")


def read_usage(usage: object) -> Usage:
    """Of Chat Completions or Responses. With no input count, the usage is unknown."""

    fields = as_object(usage)
    places = [fields, *filter(None, (as_object(fields.get(details)) for details in _DETAILS))]

    def count(*names: str) -> int:
        return max([token_count(place, name) for place in places for name in names if name in place], default=0)

    prompt, written, cached, cache_write = count(*_INPUT), count(*_OUTPUT), count(*_CACHED), count(*_WRITTEN)
    total = count("total_tokens")
    if cached + cache_write > prompt:  # a gateway that passes on Anthropic's count, which leaves these out
        prompt += cached + cache_write
    # Gemini and xAI leave thinking out of the output, but not out of the total.
    output = max(written, total - prompt) if prompt else written
    return Usage(
        input=prompt,
        cached=cached,
        cache_write=cache_write,
        output=output,
        reasoning=count("reasoning_tokens") or output - written,
    )


def stated_cost(usage: Json, provider: str) -> float | None:
    """OpenRouter's, at any address. With the user's own key, `cost` is only its fee: the provider bills the rest."""
    if provider != "openrouter" and "is_byok" not in usage:
        return None
    parts = [usage.get("cost")]
    if usage.get("is_byok"):
        parts.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    known = [float(part) for part in parts if isinstance(part, int | float) and 0 <= part < 1e6]
    return round(sum(known), 12) if len(known) == len(parts) else None
