"""Masking what a replay says of a failure, which goes into CI logs."""

from collections.abc import Callable, Iterable
from functools import partial

from attrs import evolve

from agenc_es.replay.verdicts import Replayed
from agenc_es.store.log import Log


def masker(target: str, log: Log, excerpts: Iterable[str]) -> Callable[[str], str]:
    """An excerpt may hold half of a secret, so secrets are sought in the whole run too."""
    from agenc_es.diagnosis import quoted_text  # a replay that passes needs none of these
    from agenc_es.importers import targets
    from agenc_es.projections.secret_masks import apply_to_excerpt, masks_for

    texts = quoted_text.texts_in(targets.run_of(log.session, log.records))
    return partial(apply_to_excerpt, masks_for([*texts, *excerpts], targets.secrets_of(target)))


def masked(replayed: Replayed, target: str, log: Log) -> Replayed:
    if not (found := replayed.difference):
        return replayed
    mask = masker(target, log, (found.recorded, found.today, found.diff, replayed.note))
    difference = evolve(found, recorded=mask(found.recorded), today=mask(found.today), diff=mask(found.diff))
    return evolve(replayed, difference=difference, note=mask(replayed.note))
