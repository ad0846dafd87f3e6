"""Estimating, from its tokens, the cost of an imported run that states none."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import chain

from attrs import asdict, evolve

from agenc_es import __version__
from agenc_es.config.own_prices import own_prices
from agenc_es.events.parts import Price, Usage
from agenc_es.projections.run import Run
from agenc_es.providers.prices import price_by_name
from agenc_es.util.errors import BadInput


def with_cost(run: Run) -> Run:
    """The config's prices come first, then the catalogue's. If any model in the run has neither, there is no cost."""
    if run.cost is not None or run.usage == Usage():
        return run
    try:
        return _estimated(run, own_prices(), "")
    except BadInput as error:
        return evolve(run, warnings=(*run.warnings, f"Its cost was not estimated. {error}"))


def prices_digest() -> str:
    """A figure that was cached with another digest is out of date."""
    prices: dict[str, Price] | None = None
    with suppress(BadInput):
        prices = own_prices()
    return sha256(repr((__version__, prices)).encode()).hexdigest()[:16]


def _estimated(run: Run, own: Mapping[str, Price], parent_model: str) -> Run:
    """Each reply is priced alone, since the rate depends on its model, its time and the length of its prompt."""
    if run.cost is not None or run.usage == Usage():
        return run
    model, started = run.model or parent_model, run.started or time.time()
    # A gateway may answer under its own name for the model that was asked for.
    asked_for = [model] if len({step.model for step in run.steps if step.usage and step.usage.input}) == 1 else []

    def cost(usage: Usage, name: str, prompt: int, when: float) -> float | None:
        return listed_cost(own, usage, [name, *asked_for], prompt, when)

    subagents = tuple(_estimated(each, own, model) for each in run.subagents)
    parts = [(each.usage, each.cost) for each in subagents if each.usage != Usage()]
    for step in run.steps:
        if (usage := step.usage) and not step.inherited:
            parts.append((usage, step.cost or cost(usage, step.model or model, usage.input, step.time or started)))
    counted = sum((usage for usage, _ in parts), Usage())
    rest = Usage(**{name: max(0, tokens - getattr(counted, name)) for name, tokens in asdict(run.usage).items()})
    if counted.input > run.usage.input:  # the total is what is shown, so it is what is priced
        parts, rest = [], run.usage
    costs = [*(each for _, each in parts), cost(rest, model, 0, started)]
    if None in costs:
        return evolve(run, subagents=subagents)
    return evolve(run, subagents=subagents, cost=round(sum(filter(None, costs), 0.0), 8), cost_estimated=True)


def listed_cost(own: Mapping[str, Price], usage: Usage, names: Sequence[str], prompt: int, when: float) -> float | None:
    """The cost at the price of the first of these models that has one, in the config or else in the catalogue."""
    if not (usage.input or usage.output):
        return 0.0
    prices = chain((_own_price(own, x) for x in names), (price_by_name(x, prompt, when) for x in names))
    price = next(filter(None, prices), None)
    return price.of(usage) if price else None


def _own_price(own: Mapping[str, Price], model: str) -> Price | None:
    """Agents differ on whether a model's name begins with its provider's."""
    parts = model.split("/")
    names = ["/".join(parts[start:]) for start in range(len(parts))]
    names += [name for name in own if name.endswith(f"/{model}")]
    return next((own[name] for name in names if name in own), None)
