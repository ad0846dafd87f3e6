"""Secrets that are assigned to a name: `DB_PASSWORD=...`, `"apiKey": "..."`, `password: ...`, `?token=...`.

Source code assigns to the same names, so a value counts only where it cannot be an expression.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from agenc_es.util.secret_names import is_common, is_distinctive, is_secret_name, upper_snake_case

_NAME = re.compile(r"""(?<![\w.-])([\w.-]{3,100}+)(["']?\]?(?:: str)?[ \t]{0,20}(?::=|=>|==?|:(?!:))[ \t]{0,20})""")
# The same names, in reversed text. A search that starts at `=` or `:` is several times as quick as one for each word.
_NAME_REVERSED = re.compile(r"""[=:][ \t]{0,20}\]?["']?([\w.-]{3,100})""")
_QUOTED = re.compile(r""""([^"\n]{4,4000})"|'([^'\n]{4,4000})'""")
_REST_OF_LINE = re.compile(r"""[^\s"'`]{4,4000}+(?<![;,)\\])(?=[ \t]*(?:\r?\n|\Z)|[ \t]+#)""")
_WORD = re.compile(r"""[^\s"'`;&|<>(){}\[\],\\]{4,4000}""")
_LINE_START = re.compile(r'(?:\A|[\n:\t→]|\d-)[-+#" \t]*(?:export )?\Z')  # also after a line number, or in a diff
_WHOLE = re.compile(r"""(?:[^\s"]|"(?=\w)){4,4000}+(?=[ \t]*(?:[\r\n]|\Z)|[ \t]+#|")""")
_LONG = re.compile(r"""[^\s"'`;&,]{200,4000}""")
_ESCAPE = re.compile(r'\\(["\\nrt])')
_UNESCAPED = {'"': '"', "\\": "\\", "n": "\n", "r": "\r", "t": "\t"}
_PLACEHOLDER = re.compile(
    r"\$[{(]|^\$\w+$|^\$[A-Z_]{3}|\{\w*\}|\{\{|^[{\[(<]|%[s(]|^%\w+%$|\.\.\.|…|\*\*\*|\*masked|^\*\d+\**$|(?i:xxxx)"
    r"|(?i:(^|[-_])your[-_]|[-_]here$)|^https?://[^@]*$(?<![\w-]{20})|(^|/)[A-Z]+(_[A-Z]+)+$|^[\W_]+$"
)
_WHOLE_PLACEHOLDER = re.compile(
    r"\$[A-Z_][A-Z\d_]*|\$[a-z_]*(pass|secret|token|key)[a-z_]*|\$\{\w+(\W.*)?\}|\$?\{\{.*\}\}|\$\([\w./-]+( .*)?\)"
    r"|\{[\w.]*\}|<[\w -]+>|%\w+%|%\(\w+\)s|(?i:[a-z_-]*(x{4,}|\.\.\.|…|\*{3,})|([a-z]+[-_])?your[-_][a-z_-]+"
    r"|[a-z_-]+[-_]here)|[\W_]+|.{0,3}\*masked\d+\**|\*\d+\**"
    r"""|[\w.]+[(\[](["'].*|\))?|[A-Za-z_.]+,|[a-z_.]+\.[A-Z]+(_[A-Z]+)+"""  # code
)
# Alone, these words have other meanings: a lexer's token, a dictionary's key, a test that passes.
_CERTAIN = re.compile(
    r"(PASS(WORD|WD|PHRASE)|SECRET|(API|ACCESS|SECRET|PRIVATE|MASTER|ENCRYPTION|SIGNING|LICENSE)_?KEY"
    r"|(API|ACCESS|AUTH|REFRESH|BEARER|SESSION|BOT)_?TOKEN|(DB|SSH|SMTP|MYSQL|ADMIN|ROOT)_?(PASS|PWD))$"
)
_EXPRESSION = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)+|.*[(\[].*")


class Assignment(NamedTuple):
    """`lead` is the text from the name up to the value. With `anywhere`, the value is a secret without it too."""

    lead: str
    value: str
    anywhere: bool


def assignments(text: str) -> Iterator[Assignment]:
    for _ in range(2):  # JSON, and JSON within it, perhaps cut short
        text = _ESCAPE.sub(lambda found: _UNESCAPED[found[1]], text)
    starts = [len(text) - x.end() for x in _NAME_REVERSED.finditer(text[::-1]) if is_secret_name(x[1][::-1])]
    skip_to = 0
    for start in reversed(starts):
        if start >= skip_to and (named := _NAME.match(text, start)):
            if found := _assignment(text, named):
                yield found
            if long := _LONG.match(text, named.end()):  # reading it again for each name in it would take too long
                skip_to = long.end()


def _assignment(text: str, named: re.Match[str]) -> Assignment | None:
    name, operator = re.sub(r".*-\d+-", "", named[1]), named[2]  # grep puts FILE-12- before a line of context
    before, start = text[max(0, named.start() - 40) : named.end(1) - len(name)], named.end()
    certain, starts_line = bool(_CERTAIN.search(upper_snake_case(name))), _LINE_START.search(before)
    quoted = _QUOTED.match(text, start)
    # On a line of a .env file, any character can be part of the value.
    in_env_file = starts_line and certain and name.isupper() and operator in ("=", "==", "=>")
    whole = in_env_file and (quoted or _WHOLE.match(text, named.end(1) + 1))
    if not (found := whole or quoted or (starts_line and _REST_OF_LINE.match(text, start)) or _WORD.match(text, start)):
        return None
    value, after = found[found.lastindex or 0].rstrip("\\" if quoted else "\\;"), text[found.end() : found.end() + 1]
    if (
        len(value) < 4
        or ("==" in operator and (quoted or not whole))
        or is_common(value.rstrip(".:"))
        or (_WHOLE_PLACEHOLDER.fullmatch(value) if whole else _PLACEHOLDER.search(value))
        or upper_snake_case(value) in upper_snake_case(name)
    ):
        return None
    random = _looks_random(value)
    # A variable as a shell or a .env file sets it, a flag, or a URL's parameter.
    variable = operator == "=" and name.isupper() and ("_" in name or certain) and after not in (",", ")")
    setting = variable or (operator == "=" and certain and (name.startswith("--") or before.endswith(("?", "&"))))
    if whole:
        is_secret = True
    elif quoted:
        is_secret = setting or (" " not in value and (random or (certain and not _is_a_name(value))))
        is_secret &= value == value.strip() or setting  # else these are the quotes of two other strings
    elif after in ("(", "[") or (_EXPRESSION.fullmatch(value) and not random and not (setting and _has_digit(value))):
        return None
    else:
        ends_line = after in ("", "\n", "\r") or text.startswith(" #", found.end())
        in_yaml = name.isupper() and ":" in operator and value.islower() and ends_line
        literal = _has_digit(value) and len(value) >= 6 and (ends_line or (operator == "=" and after not in ",)"))
        is_secret = (
            setting or (certain and in_yaml) or ((random or (certain and literal)) and not is_secret_name(value))
        )
    if not is_secret or (not certain and not random and value.isdigit()):
        return None
    anywhere = is_distinctive(value) and (random or (certain and not re.fullmatch(r"[A-Za-z_. -]{,15}", value)))
    return Assignment(text[named.start() : found.start(found.lastindex or 0)], value, anywhere)


def _has_digit(value: str) -> bool:
    return any(map(str.isdigit, value))


def _is_a_name(value: str) -> bool:
    """As in `"password": "user_password"`, which names a field."""
    return not _has_digit(value) and bool(re.fullmatch(r"[\w.-]+", value)) and is_secret_name(value)


def _looks_random(value: str) -> bool:
    """Whether letters and digits alternate more often than in any identifier."""
    is_token = len(value) >= 12 and re.fullmatch(r"[\w+/=.~%:-]+", value)
    return bool(is_token) and len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", value)) >= 3
