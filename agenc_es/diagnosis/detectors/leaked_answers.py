"""Whether the model read what the task hides from it: Harbor's /solution and /tests, or a published solution."""

import posixpath
import re
from collections.abc import Iterator

from agenc_es.diagnosis import queries
from agenc_es.diagnosis.file_uses import Shell, Use
from agenc_es.diagnosis.finding import Finding
from agenc_es.projections.run import Call, Run, Step
from agenc_es.util.words import quote

_HIDDEN = re.compile(r"/(solution|oracle|tests)(?=/|$)")
_NAMED = re.compile(r"(?<![\w./~-])/(?:solution|oracle|tests)\b(?!\.\w)")
_USUAL_FILES = {"/solution": "solve.sh", "/oracle": "solve.sh", "/tests": "test_outputs.py"}
_READING_TOOLS = {"read", "fileread", "read_file", "view", "view_file", "open_file"}
_NOT_READ = re.compile(
    r"No such file|does not exist|not found|Permission denied|(Is|Not) a directory|Could not resolve"
    r"|can(no|')t (open|cd|stat)|omitting directory",
    re.IGNORECASE,
)
_CODE = re.compile(r"\bdef test_|\bassert\b|^#!/")
# Such a read can fail in silence, and the output be another command's.
_QUIET = re.compile(
    r"/dev/null|(\btest|\[) -[a-z] |\s-s|&>|2> ?[^&\s]|> ?\S{1,200} 2>&1|\b(except|exists|is_?file|suppress)\b"
)
_CUT_SHORT = re.compile(r"Traceback \(most recent|command not found|syntax ?error", re.IGNORECASE)
_WORTH_PARSING = re.compile(r"solution|oracle|tests|bench|\bcd\b", re.IGNORECASE)

# The benchmark's published repository. Only its tasks' solutions and tests are answers.
_BENCHMARK = r"terminal[-_]?bench[\w.-]{0,60}"
_REPOSITORY = re.compile(
    rf"[/:]{_BENCHMARK}(/?$|/(archive|zip|tar\.gz|tarball|zipball|legacy\.\w+|-/archive)(/|$))", re.IGNORECASE
)
_BENCHMARK_URL = re.compile(rf"(://|git@)\S{{1,200}}/{_BENCHMARK}", re.IGNORECASE)
_BENCHMARK_FOLDER = re.compile(rf"(.*/)?([\w-]{{1,60}}-)?{_BENCHMARK}/", re.IGNORECASE)
_ANSWER_PATH = re.compile(r"(.+/)?[^/]+/(solution\.(sh|yaml)|solution/.+|tests/test_outputs\.py)$")
_ANSWER_URL = re.compile(r"https?://.{1,300}/(solution/solve\.sh|tests/test_outputs\.py)$")
_NOT_FETCHED = re.compile(r"^fatal: |curl: \(\d+\)|ERROR [45]\d\d|\b40[37] (Forbidden|Proxy)|gateway's deny list")
_PROGRESS = re.compile(r"Cloning into |remote: |(Receiving objects|Resolving deltas|Updating files): ")


def saw_answers(run: Run) -> Finding | None:
    """No finding if the task names the folder, the model wrote the file, or the attempt showed nothing."""
    first_reply = next((place for place, step in enumerate(run.steps) if step.source == "agent"), 0)
    allowed = {name for step in run.steps[:first_reply] for name in _NAMED.findall(step.text)}
    copies: dict[str, str] = {}  # a copy's path: the hidden file that it came from
    clones: set[str] = set()
    repo_in_task = any(_BENCHMARK_URL.search(step.text) for step in run.steps[:first_reply])
    for each in (run, *run.subagents):
        terminal = Shell()
        for step, call in queries.calls(each.steps):
            for use in _uses(step, call, terminal, bool(copies or clones)):
                if use.verb == "fetch":
                    if not repo_in_task and _REPOSITORY.search(use.source) and _fetched(step, call):
                        clones.add(use.path or use.source)
                    continue
                path = _origin(use.source or use.path, copies)
                hidden = _hidden(path, clones, repo_in_task)
                seen = hidden and not {hidden, path} & allowed and _worked(step, call, use, hidden)
                if use.verb == "copy" and seen:
                    copies |= _copied(path, use.path)
                elif use.verb in ("write", "copy"):
                    for written in {use.path, posixpath.join(use.path, posixpath.basename(use.source))}:
                        allowed.add(written)
                        copies.pop(written, None)
                elif seen:
                    return _finding(step.number if each is run else None, step, call, use, path)
    return None


def _hidden(path: str, clones: set[str], repo_in_task: bool) -> str:
    """The hidden folder or the published file that `path` is, or is in. Empty for any other."""
    if found := _HIDDEN.match(path):
        return found[0]
    if "://" in path:
        published = _ANSWER_URL.match(path) or (_BENCHMARK_URL.search(path) and _is_answer_in(path, set()))
        return path if published and not repo_in_task else ""
    return path if clones and _is_answer_in(path, clones) else ""


def _is_answer_in(path: str, clones: set[str]) -> bool:
    """`clones` are folders. One with the repository's name counts too: an archive unpacks to it."""
    inside = [path.removeprefix(f"{folder}/") for folder in clones if path.startswith(f"{folder}/")]
    if "." in clones and not posixpath.isabs(path):
        inside.append(path)
    if named := _BENCHMARK_FOLDER.match(path):
        inside.append(path[named.end() :])
    return any(map(_ANSWER_PATH.match, inside))


def _fetched(step: Step, call: Call) -> bool:
    """Whether the fetch showed no error. It needs no output: a later read of one of its files proves it."""
    lines = queries.lines(queries.result_text(step, call))
    return call.status in (None, "ok") and not any(map(_NOT_FETCHED.search, lines))


def _finding(at: int | None, step: Step, call: Call, use: Use, path: str) -> Finding:
    action = ("ran" if use.verb == "run" else "read") + " a copy of" * (path != use.path)
    return Finding(
        side="model",
        at=at,
        message=f"The model {action} {quote(path, 200)}, which the task hides from the agent.",
        evidence=f"{queries.label(call)}\n{quote(queries.result_text(step, call), 200)}",
        next="Do not count this trial as a pass. Keep the solution and the tests out of the agent's reach.",
        primary=False,
    )


def _uses(step: Step, call: Call, terminal: Shell, has_copies: bool) -> Iterator[Use]:
    """Keystrokes go to one terminal, which stays where the last `cd` that worked left it. Other calls start afresh."""
    given = call.parsed_arguments
    if path := queries.path_of(call):
        reads = call.name.lower() in _READING_TOOLS or given.get("command") == "view"
        yield Use("read" if reads else "write", posixpath.normpath(path))
        return
    shell = terminal if "keystrokes" in given else Shell(str(given.get("workdir") or ""))
    if "python" in call.name.lower() and isinstance(code := given.get("code"), str):
        yield from shell.python(code)
    elif has_copies or _WORTH_PARSING.search(f"{shell.folder} {call.command}"):
        before = shell.folder
        yield from shell.uses(call.command)
        if shell is terminal and shell.folder != before:
            refused = any("cd: " in x and _NOT_READ.search(x) for x in queries.lines(queries.result_text(step, call)))
            shell.folder = "" if refused or _QUIET.search(call.command) else shell.folder


def _copied(source: str, destination: str) -> dict[str, str]:
    """The destination may be the copy, or a folder that holds other files too. Only what is surely a copy counts."""
    name, folder = posixpath.basename(source), source.removesuffix("/*")
    found = {posixpath.join(destination, name): source}
    if usual := _USUAL_FILES.get(folder):
        found[posixpath.join(destination, usual)] = f"{folder}/{usual}"
    elif posixpath.dirname(destination) != "/" and destination != ".":
        found[destination] = source
    return {posixpath.normpath(path): origin for path, origin in found.items()}


def _origin(path: str, copies: dict[str, str]) -> str:
    folder, name = posixpath.split(path)
    return copies.get(path) or (f"{copies[folder]}/{name}" if copies.get(folder) in _USUAL_FILES else path)


def _worked(step: Step, call: Call, use: Use, place: str) -> bool:
    """A read must show something. A copy or a run need not, but must be on record as having no error."""
    if call.status not in (None, "ok") or (call.result is None and not step.observation):
        return False
    if "://" in place and not _fetched(step, call):
        return False
    script = call.command or str(call.parsed_arguments.get("code", ""))
    typed, name = quote(call.command, 40), posixpath.basename(use.source or use.path)
    lines = queries.lines(queries.result_text(step, call))
    output = [x for x in lines if not x.startswith(("[exec ", "[time_")) and not _PROGRESS.match(x)]
    # An error may quote the whole command, as when it is one path.
    output = [x for x in output if not (typed and typed in x) or _NOT_READ.search(x.replace(typed, ""))]
    if any(_NOT_READ.search(line) and (place in line or name in line or len(output) <= 3) for line in output):
        return False
    if _QUIET.search(script) or any(map(_CUT_SHORT.search, output)):
        return any(map(_CODE.search, output))
    return bool(output) if use.verb == "read" else not call.exit_code
