"""List prices at the time of a request. The price is recorded, so replay never looks one up."""

from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any

from attrs import asdict

from agenc_es.events.parts import Price
from agenc_es.providers.presets import PRESETS, preset_of

# genai-prices charges DeepSeek's peak rate on weekends and holidays too, so these are kept here.
_FLASH = Price(input=0.30, cached=0.006, cache_write=0.30, output=1.20)
_DEEPSEEK_PEAK = {
    "deepseek-flash": _FLASH,
    "deepseek-v4-flash": _FLASH,
    "deepseek-v4-pro": Price(input=1.32, cached=0.044, cache_write=1.32, output=3.96),
}
_DEEPSEEK_PEAK_HOURS = (1, 2, 3, 6, 7, 8, 9)  # UTC, on Chinese working days
_SELF_HOSTED = ("ollama", "lmstudio", "lm_studio", "hosted_vllm", "vllm")


def price_of(provider: str, model: str, input_tokens: int, when: float) -> Price | None:
    """None if it is unknown. Long prompts cost more on some models, hence `input_tokens`."""
    moment = datetime.fromtimestamp(when, UTC)
    if provider == "deepseek":
        off_peak = not _is_deepseek_peak(moment)
        if peak := _DEEPSEEK_PEAK.get(model):
            return Price(**{name: rate / 2 for name, rate in asdict(peak).items()}) if off_peak else peak
        if off_peak and moment.hour in _DEEPSEEK_PEAK_HOURS:
            moment = moment.replace(hour=12)  # the library knows the hours, but not the days
    catalogue_id = preset_of(provider).catalogue_id
    return _from_catalogue(catalogue_id, model, input_tokens, moment) if catalogue_id else None


def price_by_name(model: str, input_tokens: int, when: float) -> Price | None:
    """The price of a model as another agent names it: at the provider that the name begins with, or at its maker."""
    prefix, _, rest = model.partition("/")
    name = model.rpartition("/")[2]
    if not name or name.endswith(":free") or prefix.startswith(_SELF_HOSTED):
        return None
    moment = datetime.fromtimestamp(when, UTC)
    if rest and prefix in PRESETS and (price := price_of(prefix, rest, input_tokens, when)):
        return price
    if rest and prefix not in PRESETS and (price := _from_catalogue(prefix, rest, input_tokens, moment)):
        return price
    if maker := next((key for key, each in PRESETS.items() if each.family and name.startswith(each.family)), None):
        return price_of(maker, name, input_tokens, when)
    return _from_catalogue(None, name, input_tokens, moment)


def _from_catalogue(catalogue_id: str | None, model: str, input_tokens: int, moment: datetime) -> Price | None:
    if (entry := _catalogue_entry(catalogue_id, model)) is None:
        return None
    rates = entry.get_prices(moment)
    fresh, cached, written, output = (
        _rate(getattr(rates, f"{name}_mtok", None), input_tokens)
        for name in ("input", "cache_read", "cache_write", "output")
    )
    if fresh is None or output is None:
        return None
    return Price(input=fresh, cached=fresh if cached is None else cached, cache_write=written or fresh, output=output)


@lru_cache(maxsize=1024)
def _catalogue_entry(catalogue_id: str | None, model: str) -> Any:
    """A job asks for each reply's price, and the library searches its whole list again for a model that it lacks."""
    import genai_prices

    try:
        return genai_prices.calc_price(genai_prices.Usage(), model, provider_id=catalogue_id).model
    except LookupError:
        return None


def _rate(rate: Any, input_tokens: int) -> float | None:
    if hasattr(rate, "tiers"):
        rate = next((tier.price for tier in reversed(rate.tiers) if input_tokens > tier.start), rate.base)
    return None if rate is None else float(rate)


def _is_deepseek_peak(moment: datetime) -> bool:
    return moment.hour in _DEEPSEEK_PEAK_HOURS and moment.weekday() < 5 and moment.date() not in _holidays(moment.year)


@cache
def _holidays(year: int) -> frozenset[object]:
    import holidays

    return frozenset(holidays.country_holidays("CN", years=year))
