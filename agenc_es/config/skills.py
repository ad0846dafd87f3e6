"""Finding the skills of a project and of a user: folders with a SKILL.md, in the Agent Skills format."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from attrs import evolve

from agenc_es.config import skill_file
from agenc_es.config.project import nearest_with
from agenc_es.config.rules import path_rule
from agenc_es.events.settings import Settings, Skill
from agenc_es.util.errors import BadInput
from agenc_es.util.words import count, shorten

MAX_SKILLS = 1_000
MAX_LIST_BYTES = 32_768  # of the prompt
_DESCRIPTION_WIDTHS = (skill_file.MAX_DESCRIPTION, 500, 250, 120)
_FOLDERS = (".agenc/skills", ".agents/skills", ".claude/skills")

Warn = Callable[[str], None]


def user_folders(home: str, store: str | Path) -> list[str]:
    """agenc's own folder is `store`, which need not be in the home."""
    return [os.path.join(store, "skills"), *(os.path.join(home, name) for name in _FOLDERS[1:])]


def find(settings: Settings, root: str, home: str, store: Path, warn: Warn) -> tuple[Skill, ...]:
    """Of two skills with one name, the first wins: in `skills_dirs`, in the project, then in the home."""
    top = nearest_with((".git",), Path(root), {"HOME": home}) or Path(root)
    own = user_folders(home, store) if settings.load_skills else []
    levels = [each for each in (Path(root), *Path(root).parents) if each.is_relative_to(top) and settings.load_skills]
    project = [str(level / name) for level in levels for name in _FOLDERS if str(level / name) not in own]
    for gone in (folder for folder in settings.skills_dirs if not os.path.isdir(folder)):  # a resumed session's
        warn(f"The folder of skills {gone} is gone. If it has moved, give --skills-dir again.")
    given, from_project, from_home = (dict(_files(x, warn)) for x in (settings.skills_dirs, project, own))
    for real, path in list(from_project.items()):
        # A repository's symlink must not send a file from elsewhere to the provider, or show its folder to commands.
        if not (Path(real).is_relative_to(top) or real in from_home or real in given):
            warn(f"A skill was left out: {path} leads out of the project. Give its folder with --skills-dir.")
            del from_project[real]
    files = list((given | from_project | from_home).items())
    if len(files) > MAX_SKILLS:
        warn(f"There are {len(files):,} skills, and only the first {MAX_SKILLS:,} are read.")
    denied = [x for x in files if any(path_rule(settings.deny, "read", each, root=root, home=home) for each in x)]
    return _within_limit(list(_read((each for each in files[:MAX_SKILLS] if each not in denied), warn)), warn)


def _files(folders: Iterable[str], warn: Warn) -> Iterator[tuple[str, str]]:
    """The real path of each SKILL.md, and the path that it was found at."""
    for folder in filter(os.path.isdir, folders):
        try:
            names = sorted(os.listdir(folder))
        except OSError as error:
            warn(f"Cannot look for skills in {folder}: {error.strerror}.")
            continue
        paths = (os.path.join(folder, name, "SKILL.md") for name in ("", *names) if not name.startswith("."))
        yield from ((os.path.realpath(path), path) for path in paths if os.path.lexists(path))


def _read(files: Iterable[tuple[str, str]], warn: Warn) -> Iterator[Skill]:
    seen: dict[str, tuple[str, str]] = {}
    for real, path in files:
        try:
            skill, instructions = skill_file.read(real, Path(path).parent.name)
        except BadInput as error:
            warn(f"A skill was left out: {error}" + f" It was found as {path}." * (path != real))
            continue
        if skill.name not in seen:
            seen[skill.name] = path, instructions
            yield skill
        elif seen[skill.name][1] != instructions:  # installers copy one skill into each agent's folder
            warn(f"A skill was left out: {path} has the same name as {seen[skill.name][0]}.")


def _within_limit(skills: Sequence[Skill], warn: Warn) -> tuple[Skill, ...]:
    """Shorten the descriptions until the list fits the prompt. If it still does not, the last are not listed."""
    for width in _DESCRIPTION_WIDTHS:
        room, kept = MAX_LIST_BYTES, []
        for skill in (evolve(each, description=shorten(each.description, width)) for each in skills):
            if skill.for_model:
                room -= len(f"- {skill.name} ({skill.path}): {skill.description}\n".encode(errors="replace"))
            kept.append(evolve(skill, for_model=skill.for_model and room >= 0))
        if room >= 0:
            break
    if kept != list(skills):
        unlisted = sum(was.for_model != now.for_model for was, now in zip(skills, kept, strict=True))
        cut = f"descriptions are cut to {width} characters" + f", and the last {unlisted} are not listed" * (room < 0)
        advice = "Remove those that you do not use, or choose some with --no-skills --skills-dir."
        warn(f"The list of {count(len(skills), 'skill')} is over {MAX_LIST_BYTES // 1024} KiB, so {cut}. {advice}")
    return tuple(kept)
