"""What a run did, reduced to a few short texts that can be counted across a job."""

import re
from collections.abc import Iterable, Iterator, Mapping
from sys import intern

from attrs import frozen

from agenc_es.diagnosis import queries
from agenc_es.diagnosis.groups import RunSummary, signature
from agenc_es.projections.run import Run
from agenc_es.system.shell import programs, syntax
from agenc_es.util.words import quote

_MOST = 50  # errors, actions and failed tests kept of one run
_FEW_REPLIES = 3
_LONGEST_SCAN = 4000  # of a command, and of each end of a result

# Each alternative starts with a literal, and looks behind it afterwards. That lets the search skip most characters.
_ERROR_LINE = re.compile(
    r"Error: |Exception: (?<=\wException: )|error: (?<!\werror: )|fatal: (?<!\wfatal: )|ERROR: (?<!\wERROR: )"
    r"|E: (?<=^E: )|Killed$(?<=^Killed)|<tool_use_error>|command not found|No such file or directory"
    r"|Permission denied|Connection refused|Segmentation fault|timed out"
)
_FAILED_TEST = re.compile(
    r"^(?:FAILED|ERROR) \S*?::(\S+)(?: - (.*))?|^(?:FAIL|ERROR): (\w+) \(|^\s*--- FAIL: (\S+)"
    r"|^test (\S+) \.\.\. FAILED|^not ok \d+ (?:- )?(.+)|^ *[✕✗] (.+?)(?: \(\d+ m?s\))?$"
)
_PYTEST_SECTION = re.compile(r"_+ (?:ERROR at \w+ of )?(\S+) _+$")
_UNREMARKABLE = {"cd", "echo", "printf", "export", "sleep", "true", "set", "mkdir", "clear", "sudo", "env", "timeout"}
_SUBCOMMAND = re.compile(r"[\w./-]+")
_EDITOR = re.compile("edit|write_?(file)?$", re.IGNORECASE)


@frozen(kw_only=True)
class Profile:
    """A trial that was graded on its agent's work. `failed_tests` maps a test to its error, which may be empty."""

    name: str
    task: str
    passed: bool
    kind: str  # of its primary finding
    traits: frozenset[str]
    actions: tuple[str, ...]
    all_actions: bool  # False if there were too many to keep
    failed_tests: Mapping[str, str]


def profile(run: Run, summary: RunSummary) -> Profile | None:
    """None for a trial whose outcome says nothing about its agent, or that has no outcome."""
    kind = summary.findings[0].kind if summary.findings else ""
    judged = summary.passed or queries.failed(run)
    if not run.trial or not judged or kind in ("not_started", "verifier_broken", "unfinished"):
        return None
    actions = _first_distinct(_actions(run), _MOST + 1)
    return Profile(
        name=summary.name,
        task=summary.task,
        passed=summary.passed,
        kind=kind,
        traits=frozenset((*map(intern, _traits(run)), *_first_distinct(_errors(run), _MOST))),
        actions=actions[:_MOST],
        all_actions=bool(run.steps) and len(actions) <= _MOST,
        failed_tests={} if summary.passed else _failed_tests(run.trial.verifier_output),
    )


def _traits(run: Run) -> Iterator[str]:
    yield f"agent: {quote(f'{run.agent} {run.version}', 100)}"
    yield f"model: {quote(run.model, 100) or 'not on record'}"
    if exception := queries.exception(run):
        yield f"ended with {quote(exception, 100)}"
    if queries.stopped_early(run):
        yield f"ended as {queries.reason(run)}"
    if not (replies := queries.replies(run)):
        yield "no reply is on record"
        return
    last = queries.whole_replies(replies)[-1]
    holds = {
        "the last reply has no text and no call": not (last.calls or last.text.strip()),
        "the last reply is a tool call": bool(last.calls),
        "the last reply has no usage figures": not (last.usage and last.usage.input + last.usage.output),
        f"{_FEW_REPLIES} replies or fewer": run.reply_count <= _FEW_REPLIES,
        "no tool call": not any(step.calls for step in replies),
        "the conversation was compacted": any(step.kind == "compaction" for step in run.steps),
        "a model request failed": any(each.error for step in run.steps for each in step.attempts),
        "a subagent was used": bool(run.subagents),
    }
    yield from (trait for trait, held in holds.items() if held)


def _errors(run: Run) -> Iterator[str]:
    for step in queries.own_steps(run):
        for result in (step.observation, *(call.result or "" for call in step.calls)):
            for part in {result[:_LONGEST_SCAN]: 0, result[-_LONGEST_SCAN:]: 0}:
                for line in filter(_ERROR_LINE.search, queries.lines(part)):
                    yield f"a tool's result has: {signature(queries.without_colour(line)[:200])}"


def _actions(run: Run) -> Iterator[str]:
    """The files that it changed and the programs that it ran, apart from those that only look around."""
    for _, call in queries.calls(queries.own_steps(run)):
        if _EDITOR.search(call.name) and (path := queries.path_of(call)):
            yield f"changed {_base_name(path)}"
        for step in syntax.analyse(call.command[:_LONGEST_SCAN]).steps if call.command else ():
            if step.program in _UNREMARKABLE and not step.writes:
                continue
            if changed := [f"changed {_base_name(target.path)}" for target in programs.targets(step)]:
                yield from changed
            elif not step.writes and not programs.only_reads(syntax.Script((step,), False, False, False, False)):
                second = [x for x in step.words[1:3] if _SUBCOMMAND.fullmatch(x) and not x.startswith("-")][:1]
                yield f"ran {' '.join(map(_base_name, (step.program, *second)))}"


def _base_name(path: str) -> str:
    return quote(path.rstrip("/").rpartition("/")[2] or path, 60)


def _failed_tests(output: str) -> dict[str, str]:
    """pytest cuts the error in its summary to the terminal's width, so the one in the test's section is preferred."""
    tests: dict[str, str] = {}
    errors: dict[str, str] = {}
    section = ""
    for line in queries.lines(queries.without_colour(output)):
        if heading := _PYTEST_SECTION.match(line):
            section = heading[1]
        elif line.startswith("E  "):
            errors.setdefault(section, line[1:])
        elif (found := _FAILED_TEST.match(line)) and len(tests) < _MOST:
            name = next(filter(None, found.groups())).replace("::", ".")
            tests[quote(name, 200)] = quote(errors.get(name) or found[2] or "", 200)
    return tests


def _first_distinct(texts: Iterable[str], limit: int) -> tuple[str, ...]:
    seen: dict[str, None] = {}
    for text in texts:
        seen[intern(text)] = None
        if len(seen) == limit:
            break
    return tuple(seen)
