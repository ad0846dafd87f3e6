"""What the page shows of a job's groups, as JSON values. Their texts are still whole and unmasked."""

from collections.abc import Sequence

from attrs import asdict

from agenc_es.diagnosis.groups import RunSummary, group, key_of
from agenc_es.ui.viewer.content import Json
from agenc_es.ui.why import group_cost


def groups(trials: Sequence[RunSummary], total: int) -> list[Json]:
    """`runs` holds the places of a group's trials, since two trials may have one name."""
    keys = {place: (x.passed, *key_of(x)[:3]) for place, x in enumerate(trials) if x.findings}
    shown = []
    for each in group(trials, total):
        names, key = set(each.trials), (each.passed, each.kind, each.side, each.signature)
        runs = [place for place in keys if keys[place] == key and trials[place].name in names]
        fields = asdict(each, filter=lambda field, _: field.name not in ("trials", "tasks", "signature"))
        cost = each.cost_usd if group_cost(each) else None
        shown.append(fields | {"runs": runs, "tasks": len(each.tasks), "cost_usd": cost})
    return shown
