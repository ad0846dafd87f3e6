"""A new session from just before one of another's requests, with the files as they were then."""

import os
from collections.abc import Sequence
from pathlib import Path

from attrs import evolve, frozen

from agenc_es.events import types as e
from agenc_es.events.host import ForkContents, Workspace
from agenc_es.projections import own_rows, snapshots
from agenc_es.projections.fold import fold, fold_all
from agenc_es.projections.requests import no_such_request
from agenc_es.projections.state import State
from agenc_es.replay import git_history, restore, with_paths
from agenc_es.replay.with_paths import WithPath
from agenc_es.store.log import Log, now
from agenc_es.store.store import Store
from agenc_es.util import remove_tree
from agenc_es.util.errors import BadInput, Damaged

_MOST_NAMED = 8


@frozen
class Fork:
    """A planned fork. `state` is the new session's. `in_doubt` means that `snapshot` may lack the last changes.

    `project` is where the parent works now. It is empty for a foreign parent, whose paths are someone else's word.
    """

    log: Log
    workspace: Workspace
    state: State
    snapshot: snapshots.Snapshot
    in_doubt: bool
    given: Sequence[WithPath]
    project: str
    asked_at: float  # when the parent made the request
    no_history: str = ""  # once it is created: why the repository's history was not copied

    @property
    def skipped(self) -> list[str]:
        return [x.path for x in with_paths.outside(self.given, self.snapshot.files.values()) if x.kind == "skipped"]

    def create(self, store: Store) -> "Fork":
        """Fill the folder and store the session. The result's last event says what the folder was given."""
        root = Path(self.workspace.root)
        existed = root.exists()
        try:
            root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BadInput(f"Cannot make {root}: {error.strerror}. Choose another folder for --into.") from None
        try:
            contents, no_history = self._fill(root)
        except BaseException:  # so that the same command can be tried again
            for each in list(root.iterdir()) if existed else [root]:
                remove_tree.remove(each) if each.is_dir() and not each.is_symlink() else each.unlink()
            raise
        *earlier, last = self.log.records
        assert isinstance(last.event, e.SessionForked)
        log = Log.of([*earlier, evolve(last, event=evolve(last.event, contents=contents))], self.log.session)
        store.add(log, self.workspace.root, imported=False)
        if not store.entry(last.event.parent):
            _require_whole(store, log.session)
        own_rows.update(store, log.session)
        return evolve(self, log=log, state=evolve(self.state, fork_contents=contents), no_history=no_history)

    def _fill(self, root: Path) -> tuple[ForkContents, str]:
        recorded, old = self.snapshot.head, self.state.former_roots[-1:]
        stale = with_paths.copy(self.given, root, seen_as=str(root), head=recorded)
        entries = with_paths.outside(self.given, self.snapshot.files.values())
        restore.restore([*entries, *with_paths.outside(self.given, self.snapshot.rules.values())], root)
        mention = with_paths.mention_of(*old)
        stale[:0] = (x.path for x in entries if old and x.content and mention.search(x.content.read()))
        contents = ForkContents(
            copied=tuple(each.path for each in self.given if each.path != ".git"),
            skipped=_first_few(self.skipped),
            stale=_first_few(stale),
        )
        if named := next((each for each in self.given if each.path == ".git"), None):
            head = with_paths.head_for(named, recorded)
            return evolve(contents, head=head, head_is_todays=head.commit != recorded.commit), ""
        if not recorded:
            is_repository = self.project and os.path.exists(f"{self.project}/.git")
            return contents, "the run recorded no commit at that step" if is_repository else ""
        if not self.project:
            return contents, "agenc does not copy a repository that a transcript or an imported run names"
        try:
            git_history.copy(os.path.join(self.project, ".git"), root, recorded, until=self.asked_at)
        except git_history.NoHistory as error:
            return contents, str(error)
        return evolve(contents, head=recorded), ""


def _require_whole(store: Store, session: str) -> None:
    """The parent may have been removed while its blobs were being copied."""
    try:
        store.load(session).verify()
    except Damaged:
        store.remove(session)
        raise BadInput("The run has lost some of its data, or has just been removed. Fork another copy.") from None


def _first_few(paths: Sequence[str]) -> tuple[str, ...]:
    more = len(paths) - _MOST_NAMED
    return (*paths[:_MOST_NAMED], *[f"{more:,} more"] * (more > 0))


def plan(parent: Log, at: int, into: Path, system: str, *, foreign: bool, paths: Sequence[str] = ()) -> Fork:
    """Check that a fork before request `at` is possible, and describe it. This writes nothing."""
    records, root = parent.records, os.path.realpath(into)
    starts = [index for index, record in enumerate(records) if isinstance(record.event, e.ModelRequested)]
    if not 1 <= at <= len(starts):
        raise no_such_request(at, len(starts))
    if not isinstance(records[0].event, e.SessionStarted):
        raise BadInput("The run does not begin with session_started. Use another copy of it.")
    if os.path.lexists(root) and not (os.path.isdir(root) and not os.listdir(root)):
        raise BadInput(f"{into} is not an empty folder. Give --into one that is empty, or does not exist yet.")
    snapshot = snapshots.before_request(records, at)
    if why := snapshot.problem:
        advice = "Try an earlier request or another run."
        raise BadInput(f"The files before request {at} were not captured: {why}. {advice}")
    restore.check([*snapshot.files.values(), *snapshot.rules.values()], parent)

    cut = starts[at - 1]
    state = fold_all(records[:cut])
    folder = os.path.relpath(state.workspace.cwd, state.workspace.root)
    cwd = os.path.join(root, folder) if folder in snapshot.files and snapshot.files[folder].kind == "folder" else root
    workspace = Workspace(root=root, cwd=cwd, system=system)
    forked = e.SessionForked(parent=parent.session, at=at, workspace=workspace, foreign=foreign)
    history = inherited(records, cut, forked)
    # Only the last folder is surely the user's choice: the earlier ones may be inherited from a foreign run.
    places = (x.event for x in reversed(records))
    last = next(x for x in places if isinstance(x, e.SessionStarted | e.SessionForked | e.WorkspaceMoved)).workspace
    return Fork(
        Log.of(history),
        workspace,
        fold(state, history[-1]),
        snapshot,
        in_doubt=_capture_in_doubt(records[cut:]),
        given=with_paths.locate(paths, last.root),
        project="" if foreign else last.root,
        asked_at=records[cut].time,
    )


def inherited(records: Sequence[e.Record], cut: int, forked: e.SessionForked) -> list[e.Record]:
    """A fork's first events: those before `cut`, then `forked`."""
    first, *rest = records[:cut]
    assert isinstance(first.event, e.SessionStarted)
    # The capture that precedes a request is recorded while its reply is awaited, so it lies beyond the cut.
    late = [x for x in records[cut:] if isinstance(x.event, e.WorkspaceCaptured) and x.event.request <= forked.at]
    late += [x for x in records[cut:] if isinstance(x.event, e.WorkspaceMoved)]  # a rewind does not move it back
    return [evolve(first, event=evolve(first.event, parent=forked.parent)), *rest, *late, e.Record(0, now(), forked)]


def _capture_in_doubt(from_request: Sequence[e.Record]) -> bool:
    """A capture that finds no change leaves no event. Only the outcome of its request shows that it ran to its end."""
    for record in from_request:
        match record.event:
            case e.WorkspaceCaptured() | e.ModelResponded():
                return False
            case e.ModelFailed(kind=kind):
                return kind == "interrupted"
    return True
