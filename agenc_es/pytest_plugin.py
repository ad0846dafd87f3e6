"""The pytest plugin: each transcript in a configured folder is a test.

pytest imports this wherever agenc is installed, so it imports the rest of agenc only when such a test runs.
"""

import shlex
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any

import pytest

_SUFFIXES = (".jsonl", ".jsonl.gz")
_UPDATED = ("agenc", "updated")
_FOLDERS = pytest.StashKey[list[Path]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("agenc_transcripts", "Folders in which each agenc transcript is a test.", type="paths")
    parser.addini("agenc_command", "The command of the agent to replay recordings of another agent against.")
    parser.addini("agenc_ignore", "With agenc_command: patterns of text that may differ.", type="linelist")
    parser.addini("agenc_home", "With agenc_command: a folder that its HOME starts as a copy of.")
    parser.addini("agenc_execute", "Also run the tools of transcripts that have no saved check.", type="bool")
    parser.addini("agenc_with", "Folders to copy in for real tools, such as .venv.", type="args")
    group = parser.getgroup("agenc")
    group.addoption("--agenc-update", action="store_true", help="Rewrite transcripts whose wording alone has changed.")


def pytest_configure(config: pytest.Config) -> None:
    """A folder that gave no tests would pass unnoticed, so it is an error, and `testpaths` need not list it."""
    config.stash[_FOLDERS] = folders = [folder.resolve() for folder in config.getini("agenc_transcripts")]
    for folder in folders:
        if not any(path.name.endswith(_SUFFIXES) for path in folder.rglob("*.jsonl*")):
            raise pytest.UsageError(
                f"agenc_transcripts: there is no transcript (*.jsonl) in {folder}. "
                "Correct the path, or write one there with `agenc export TARGET --format transcript -o FILE`."
            )
        listed = any(folder.is_relative_to(Path(each).resolve()) for each in config.args)
        if config.args_source is pytest.Config.ArgsSource.TESTPATHS and not listed:
            config.args.append(str(folder))
    if folders:
        config.addinivalue_line("markers", "agenc: a replay of an agenc transcript")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    folders = parent.config.stash[_FOLDERS]
    if file_path.name.endswith(_SUFFIXES) and any(map(file_path.parent.resolve().is_relative_to, folders)):
        return TranscriptFile.from_parent(parent, path=file_path)
    return None


class TranscriptFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        test = ReplayTest.from_parent(self, name="replay")
        test.add_marker("agenc")
        yield test


class ReplayTest(pytest.Item):
    def runtest(self) -> None:
        from agenc_es import AgencError, replay_transcript
        from agenc_es.projections.exchanges import agent_of
        from agenc_es.store import transcript
        from agenc_es.ui.plain import safe

        with chdir(self.config.inipath.parent if self.config.inipath else self.config.rootpath):
            try:
                source, paths = transcript.read(self.path), self.config.getini("agenc_with")
                agent = self._agent() | {"with_paths": paths} if agent_of(source.log.records) else {}
                if self.config.getoption("agenc_update") and not agent:
                    self._update()
                result = replay_transcript(self.path, **agent)
                # A minimized run has no files. Running the tools does not compare wording, so it comes second.
                executes = source.check or (self.config.getini("agenc_execute") and "minimized" not in source.redriven)
                if result.passed and executes and not agent:
                    result = replay_transcript(self.path, execute=True, with_paths=paths)
            except AgencError as error:
                raise pytest.fail.Exception(safe(str(error)), pytrace=False) from None
        if not result.passed:
            stale = agent and self.config.getoption("agenc_update")
            advice = "\nA recording of another agent is not rewritten. Record it again." if stale else ""
            pytest.fail(safe(str(result)) + advice, pytrace=False)

    def reportinfo(self) -> tuple[Path, None, str]:
        return self.path, None, f"replay of {self.path.name}"

    def _agent(self) -> dict[str, Any]:
        """The arguments of `replay_transcript` that a recording of another agent needs."""
        from agenc_es.util.errors import BadInput

        try:
            words = shlex.split(self.config.getini("agenc_command"))
        except ValueError as error:
            raise BadInput(f"agenc_command cannot be split into words: {error}. Quote it as for a shell.") from None
        if not words:
            raise BadInput("This is a recording of another agent. Set agenc_command in pytest's config to its command.")
        file = self.path.with_name(self.path.name.removesuffix(".gz")).with_suffix(".task")
        task = file.read_bytes() if file.is_file() else b""
        if any("{task}" in word for word in words):
            if not task:
                raise BadInput(f"agenc_command has {{task}}, but {file} is missing or empty. Write the task in it.")
            text, task = task.decode(errors="surrogateescape").removesuffix("\n"), b""
            words = [word.replace("{task}", text) for word in words]
        home, ignore = self.config.getini("agenc_home"), self.config.getini("agenc_ignore")
        return {"command": words, "stdin": task, "home": home or None, "ignore": ignore}

    def _update(self) -> None:
        """A difference in behaviour is left as it is, and the replay that follows reports it."""
        from agenc_es.replay import accept
        from agenc_es.store import transcript
        from agenc_es.util import output

        if self.path.suffix != ".gz" and (rewritten := accept.updated(transcript.read(self.path))):
            output.write(transcript.lines(rewritten, with_files=True), str(self.path))
            self.user_properties.append(_UPDATED)


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter") -> None:
    for report in (*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed")):
        if _UPDATED in map(tuple, getattr(report, "user_properties", ())):
            terminalreporter.line(f"agenc updated {report.fspath}")
