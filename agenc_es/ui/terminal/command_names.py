"""Finding the /command that a typed line names."""

import re
from collections.abc import Collection
from difflib import get_close_matches

from agenc_es.util.errors import BadInput


def command_word(text: str) -> str:
    """The /command that the text starts with, if any. `/etc/hosts is wrong` has none."""
    return found[0] if (found := re.match(r"/[A-Za-z]*(?=\s|$)", text)) else ""


def full_name(word: str, commands: Collection[str], with_skills: Collection[str] = ()) -> str:
    """A command may be shortened to any start that no other has. A skill needs its whole name."""
    names = [word] if word in commands or word in with_skills else [name for name in commands if name.startswith(word)]
    if len(names) != 1:
        near = names or [name for name in with_skills if name.startswith(word)][:3]
        near = near or get_close_matches(word, [*commands, *with_skills], n=1)
        hint = f"Did you mean {' or '.join(near)}?" if near else "/help lists them."
        raise BadInput(f"There is no command {word}. {hint} To send it as a message, start it with a space.")
    return names[0]
