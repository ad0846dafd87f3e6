"""The journal of a live session: it writes events to the store, then passes them to an observer."""

from collections.abc import Callable

from agenc_es.events.types import Record, TurnEnded, WorkspaceCaptured
from agenc_es.projections import own_rows
from agenc_es.projections.snapshots import Snapshot
from agenc_es.projections.state import State
from agenc_es.store.writer import Writer
from agenc_es.util.errors import DiskFull

Observer = Callable[[Record, State], None]


class StoreJournal:
    """The observer receives an event only once it is on disk, and a turn's end once the turn has its rows."""

    def __init__(self, writer: Writer) -> None:
        self.observer: Observer = lambda record, state: None
        self.snapshot = Snapshot()  # the workspace, as far as the log knows it
        self._writer = writer
        self._unseen: list[tuple[Record, State]] = []

    def add(self, record: Record, state: State) -> None:
        self._writer.add(record)
        if isinstance(record.event, WorkspaceCaptured):
            self.snapshot.apply(record.event)
        self._unseen.append((record, state))

    def commit(self) -> None:
        try:
            self._writer.commit()
        except DiskFull as error:
            if not self._writer.store.entry(session := self._writer.session):
                raise
            raise DiskFull(f"{error} Resume the run with `agenc -p -r {session}`.") from error
        unseen, self._unseen = self._unseen, []
        for record, state in unseen:
            if isinstance(record.event, TurnEnded):
                own_rows.update(self._writer.store, self._writer.session)
            self.observer(record, state)
