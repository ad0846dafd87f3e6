"""Skills in a run: their list in the prompt, `/NAME`, and the folders that the sandbox must show."""

import os
import posixpath
import re
from collections.abc import Sequence
from typing import Any

from agenc_es.config import skill_file, skills
from agenc_es.config.rules import path_rule
from agenc_es.events.settings import Settings, Skill
from agenc_es.projections.state import State
from agenc_es.system.access import Reads, RunsCommand, TypesInput
from agenc_es.system.mounts import FileSystemView, within
from agenc_es.tools.tool import AllowedCall

_INTRODUCTION = (
    "Skills are instructions for particular tasks. If one below fits the task, first read its file and follow it. "
    "Paths in a skill are relative to its folder."
)
_HOME = re.compile(r'(~|\$HOME"?|\$\{HOME\}"?)(?=/)')
_PLACEHOLDER = re.compile(r"\$ARGUMENTS(?:\[(\d{1,4})\]|\b)|\$\{CLAUDE_SKILL_DIR\}")


def listing(found: Sequence[Skill], cwd: str) -> str:
    """The prompt's section. It is empty if the model is to be told of no skill."""
    lines = [f"- {x.name} ({x.path.removeprefix(f'{cwd}/')}): {x.description}" for x in found if x.for_model]
    return "\n".join([_INTRODUCTION, *lines]) if lines else ""


def invoked_by(text: str, settings: Settings) -> Skill | None:
    """The skill whose `/NAME` is the text's first word."""
    word = re.match(r"/(\S+)", text)
    return next((each for each in settings.skills if word and each.for_user and each.name == word[1]), None)


def expanded(text: str, settings: Settings) -> str:
    """The user's message, followed by the instructions of the skill that it invokes, as they are now."""
    if not (skill := invoked_by(text, settings)):
        return text
    arguments, folder = text.removeprefix(f"/{skill.name}").strip(), os.path.dirname(skill.path)
    words = [word.strip("\"'") for word in re.findall(r"\"[^\"]*\"|'[^']*'|\S+", arguments)]

    def value(found: re.Match[str]) -> str:
        if found[1]:
            return "".join(words[int(found[1]) :][:1])
        return arguments if found[0] == "$ARGUMENTS" else folder

    instructions = _PLACEHOLDER.sub(value, written := skill_file.read(skill.path, skill.name)[1])
    note = f"Follow the skill {skill.name}, below. Paths in it are relative to {folder}."
    if words and re.search(r"\$\d", written):  # not filled in, since it may be awk's or a price
        numbered = ", ".join(f"${at} is {word!r}" for at, word in enumerate(words[:10]))
        note += f" Where $N stands for an argument, {numbered}."
    if re.search(r"(?<!\S)!`", instructions) and settings.allows_tool("exec_command"):
        note += " Each !`command` in it stands for that command's output, so run it."
    return f"{text}\n\n{note}\n\n{instructions}"


def folders_to_show(settings: Settings, view: FileSystemView, root: str, home: str, store: str) -> tuple[str, ...]:
    """The folders of skills that `view` hides. One that holds a hidden path, such as a credential, stays hidden."""
    own = [os.path.dirname(each.path) for each in settings.skills]
    in_home = skills.user_folders(home, store) if settings.load_skills else []
    parents = map(os.path.realpath, (*settings.skills_dirs, *in_home))
    shown: list[str] = []
    for folder in (*filter(os.path.isdir, parents), *own) if own else ():
        if path_rule(settings.deny, "read", folder, root=root, home=home):
            continue
        mount = view.mount_of(folder)
        is_covered = any(within(folder, each) for each in shown) or any(within(x.path, folder) for x in view.mounts)
        if (mount.access == "hide" or mount.source) and not is_covered:
            shown.append(folder)
    return tuple(shown)


def uses_outside_skill(state: State, job: AllowedCall[Any]) -> bool:
    """Whether a call reads or names the folder of a skill that is not in the workspace, and so was not captured."""
    turn, access, root = state.turn, job.access, state.workspace.root
    own = (posixpath.dirname(each.path) for each in turn.settings.skills)
    folders = [*turn.host.skill_folders, *(each for each in own if not (within(each, root) or within(root, each)))]
    if not folders or not isinstance(access, Reads | RunsCommand | TypesInput):
        return False
    folders += skills.user_folders(turn.host.home, turn.host.store)
    process = state.processes.get(access.session) if isinstance(access, TypesInput) else None
    command = access.cmd if isinstance(access, RunsCommand) else process.command if process else ""
    command = _HOME.sub(lambda _: turn.host.home, command)
    return any(within(job.path, each) or each in command for each in folders)
