"""Allow and deny rules, as they are written in the config: `Tool`, `Tool(pattern)`, or a name of MCP tools.

A rule that ends in ` in .claude/settings.json` is from that file, and its pattern means what it does in Claude Code.
The file of a folder above the workspace has `../` before its name.
"""

import fnmatch
import glob
import posixpath
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

from agenc_es.config import claude_rules

CLAUDE_FILES = (".claude/settings.json", ".claude/settings.local.json")
_CLAUDE_FILE = re.compile(r"(\.\./)*\.claude/settings(\.local)?\.json")
Subject = Literal["command", "read", "write", "mcp"]
_SUBJECTS: dict[str, Subject] = {
    "exec_command": "command",
    "Bash": "command",
    "FileRead": "read",
    "Read": "read",
    "Edit": "write",
    "Write": "write",
}


class Rule(NamedTuple):
    text: str
    subject: Subject
    pattern: str
    exact: bool = False  # the pattern must match a whole command, not only its first words
    gitignore: bool = False  # the pattern is a path in Claude Code's syntax
    file: str = ""  # Claude Code's settings file that holds the rule, from the workspace's root


@lru_cache(maxsize=1024)
def parse_rule(text: str) -> Rule | None:
    given, _, file = text.rpartition(" in ")
    if _CLAUDE_FILE.fullmatch(file):
        return (rule := _claude_rule(text, given)) and rule._replace(file=file)
    if re.fullmatch(r"mcp(\.|__)[^\s()]+", text.strip()):
        return Rule(text, "mcp", text.strip())
    found = re.fullmatch(r"\s*(\w+)(?:\((.+)\))?\s*", text)
    if not found or found[1] not in _SUBJECTS:
        return None
    return Rule(text, _SUBJECTS[found[1]], (found[2] or "*").strip().removesuffix(":*"))


def _claude_rule(text: str, given: str) -> Rule | None:
    if re.fullmatch(r"mcp__[^\s()]+", given):
        return Rule(text, "mcp", claude_rules.mcp_pattern(given))
    if not (found := re.fullmatch(r"(Bash|Read|Edit|Write)(?:\((.*)\))?", given)):
        return None
    subject, pattern = _SUBJECTS[found[1]], (found[2] or "").strip()
    if pattern in ("", "*"):
        return Rule(text, subject, "*")
    if subject == "command":
        return Rule(text, subject, *claude_rules.command_pattern(pattern))
    return Rule(text, subject, pattern, gitignore=True)


def path_rule(texts: Iterable[str], subject: Subject, path: str, *, root: str, home: str) -> Rule | None:
    """The first rule that covers an absolute path. Claude Code's `Read(PATH)` forbids changing the path too."""
    for rule in filter(None, map(parse_rule, texts)):
        applies = rule.subject == subject or (rule.gitignore and subject == "write")
        if applies and path_regex(rule, root=root, home=home).match(path):
            return rule
    return None


@lru_cache(maxsize=1024)
def path_regex(rule: Rule, *, root: str, home: str) -> re.Pattern[str]:
    """Matches each absolute path that the rule names, and all that is under it."""
    pattern = absolute_pattern(rule, root=root, home=home)
    if rule.gitignore:
        return re.compile(claude_rules.path_regex(pattern))
    return re.compile("|".join(map(fnmatch.translate, (pattern, f"{pattern}/*"))))


def rules_about(texts: Iterable[str], subject: Subject) -> list[Rule]:
    return [rule for text in texts if (rule := parse_rule(text)) and rule.subject == subject]


def absolute_pattern(rule: Rule, *, root: str, home: str) -> str:
    """A pattern with no slash matches a name at any depth; any other is a path from the workspace root, or from `~`."""
    if rule.gitignore:
        folder = posixpath.normpath(posixpath.join(root, rule.file, "../.."))
        return claude_rules.absolute_path(rule.pattern, root=folder, home=home)
    pattern = rule.pattern.removeprefix("**/").rstrip("/")
    if pattern.startswith("~/"):
        return posixpath.normpath(glob.escape(home) + pattern[1:])
    return f"*/{pattern}" if _at_any_depth(rule) else posixpath.normpath(posixpath.join(glob.escape(root), pattern))


def from_below(text: str, levels: int) -> str:
    """A rule of a config.toml, rewritten to name the same paths in a workspace `levels` folders further down."""
    rule = parse_rule(text)
    if not rule or rule.subject not in ("read", "write") or _at_any_depth(rule) or rule.pattern.startswith(("/", "~/")):
        return text
    return f"{text.partition('(')[0].strip()}({'../' * levels}{rule.pattern})"


def _at_any_depth(rule: Rule) -> bool:
    return "/" not in rule.pattern.rstrip("/") or rule.pattern.startswith("**/")
