"""Setting up a live turn's hooks, and running the one that has just started."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import evolve

from agenc_es.config import hook_scripts
from agenc_es.config.home import user_home
from agenc_es.config.load import Config
from agenc_es.events.facts import FileChanged
from agenc_es.events.hooks import Hook, HookRan
from agenc_es.harness import hook_input
from agenc_es.projections.context import Message
from agenc_es.projections.state import State
from agenc_es.system import files, hook_process
from agenc_es.tools.runner import ToolRunner
from agenc_es.util.decoding import well_formed
from agenc_es.util.redaction import Redactor

_SHORT_SECONDS = 2.0


def hooks_for_turn(
    config: Config, root: str, environment: Mapping[str, str], redactor: Redactor
) -> tuple[tuple[Hook, ...], tuple[str, ...]]:
    """Return the hooks as the turn records them, and the paths of their scripts that the model may not change."""
    hooks = tuple(evolve(hook, command=redactor.clean_text(hook.command)) for hook in config.hooks)
    roots, home = (root, *config.settings.add_dirs), user_home(environment)
    if config.settings.sandboxed:
        hooks = hook_scripts.confined(hooks, roots, home)
    return hooks, hook_scripts.read_only_paths(hooks, roots, home)


class HookRunner:
    """`outputs` is the session's folder that commands can read and not write."""

    def __init__(self, session: str, outputs: Path, tools: ToolRunner) -> None:
        self._session, self._tools, self._transcript = session, tools, outputs / "hook-transcript.jsonl"
        self._written: Sequence[Message] = ()

    def run(self, state: State) -> HookRan:
        assert state.hooks and state.hooks.running
        hook, root = state.hooks.configured[state.hooks.running.index], state.workspace.root
        if hook.sandbox and state.turn.host.sandbox_problem:
            detail = "there is no sandbox here. The user can install one, or set sandbox = false on the hook"
            return HookRan(state="cannot_run", detail=detail)
        given = {"session_id": self._session, "transcript_path": str(self._transcript), **hook_input.payload(state)}
        stdin = well_formed(json.dumps(given, ensure_ascii=False, separators=(",", ":"))) + "\n"
        # A file that someone else has changed already stays theirs, whatever the hook does to it.
        watched = {path: seen for path, seen in state.file_stamps.items() if self._stamp(path) == seen}
        try:
            self._write_transcript(state.context.messages)
            tools, outputs = self._tools, self._transcript.parent
            ran = hook_process.run(hook, stdin.encode(), root, tools.shell, outputs, tools.redactor)
        except OSError as error:
            return HookRan(state="cannot_run", detail=str(error))
        # During a long hook the user may have saved a file, so only the call's own counts as the hook's work.
        changed = state.hooks.finished and state.hooks.finished.result.outcome
        own = changed.path if isinstance(changed, FileChanged) else ""
        stamps = ((path, self._stamp(path)) for path in watched if path == own or ran.seconds < _SHORT_SECONDS)
        return evolve(ran, new_stamps=tuple((path, now) for path, now in stamps if now and now != watched[path]))

    def _stamp(self, path: str) -> str:
        return files.stamp_of(self._tools.view.on_host(path))

    def _write_transcript(self, messages: Sequence[Message]) -> None:
        """Only new messages are written, unless the history was compacted, or the file was cut or removed."""
        written, self._written = self._written, ()  # if this write fails, the next starts over
        kept = len(written) if messages[: len(written)] == written and self._transcript.exists() else 0
        self._transcript.parent.mkdir(mode=0o700, exist_ok=True)  # a command may have removed it
        with self._transcript.open("a" if kept else "w") as file:
            file.writelines(hook_input.transcript_lines(messages[kept:], self._session))
        self._written = messages
