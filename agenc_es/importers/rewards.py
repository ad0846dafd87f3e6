"""`--reward KEY`: judging trials by one of the several rewards that their verifier gave."""

from collections.abc import Iterable, Iterator

from attrs import evolve

from agenc_es.projections.run import Run, Unreadable
from agenc_es.util.errors import BadInput
from agenc_es.util.words import quote


class RewardChoice:
    """With no key, runs stay as they are. A trial that lacks the key has no reward."""

    def __init__(self, key: str | None) -> None:
        self._key, self.names = key, set[str]()  # the names are of all the rewards seen

    def apply(self, run: Run) -> Run:
        if self._key is None or not run.trial:
            return run
        self.names.update(run.trial.rewards)
        return evolve(run, trial=evolve(run.trial, reward=run.trial.rewards.get(self._key)))

    def check(self) -> None:
        """Once every run has been seen, refuse a key that none of them had."""
        if self._key is not None and self._key not in self.names:
            names = quote(", ".join(sorted(self.names)), 200)
            advice = f"Give --reward one of: {names}." if names else "There are no rewards, so leave --reward out."
            raise BadInput(f"No trial has a reward named {self._key!r}. {advice}")


def with_reward(runs: Iterable[Run | Unreadable], key: str | None) -> Iterator[Run | Unreadable]:
    choice = RewardChoice(key)
    yield from (choice.apply(run) if isinstance(run, Run) else run for run in runs)
    choice.check()
