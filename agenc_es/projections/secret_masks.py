"""Secrets in text, known by their shape, their name or their value, each with a mask of its own length."""

import re
from collections.abc import Iterable, Iterator

from agenc_es.projections.named_secrets import assignments
from agenc_es.util.secret_names import escaped_forms, is_secret_name

_TOKEN = re.compile(
    r"(?:sk-(?=[\w-]{0,200}?[A-Za-z0-9]{16})[\w-]{20,}"
    r"|[sr]k_(?:live|test)_\w{16,}|xai-\w{32,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|xox[abprs]-[\w-]{16,}|hf_[A-Za-z0-9]{30,}|npm_[A-Za-z0-9]{36}"
    r"|pypi-Ag[\w-]{40,}|eyJ[\w-]{8,2000}\.eyJ[\w-]{8,}\.[\w-]{16,})",
    re.ASCII,
)
# Every token lies in a word of at least 20 letters, digits, dots, dashes and underscores. Those are quicker to find.
_WORD_BYTES = bytes(ord("w" if re.match(rb"[\w.-]", bytes([byte])) else " ") for byte in range(256))
_LONG_WORD = re.compile(b"w" * 20 + b"w*")
_IN_CONTEXT = re.compile(
    r"://[\w.%-]{0,64}(:[\w.%~!+=-]{6,}@)|Bearer ([\w.~+/=-]{24,})"
    r"|SECRET_ACCESS_KEY\W{1,5}([\w+/]{40})|secret_access_key\W{1,5}([\w+/]{40})",
    re.ASCII,
)
_PRIVATE_KEY = re.compile(r"PRIVATE KEY(?: BLOCK)?-----(.{0,20000}?)(?:-----END|\Z)", re.DOTALL)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_COLOURED = re.compile(r"\x1b|\\u001b")
_NUMBERED = re.compile(r"(?:\*masked|\*|:)(\d+)(?=\**@?$)")
_PIECE = 8  # characters


def masks_for(texts: Iterable[str], known: Iterable[str] = ()) -> dict[str, str]:
    """Each escaped form of each secret in the texts, longest first, with its mask. No two secrets share a mask.

    A `known` value is masked wherever it is. A short or ordinary value is masked only after its name.
    """
    shaped: dict[str, None] = {}
    leads: dict[str, dict[str, None]] = {}  # for each value, the texts after which it is masked
    sought, coloured = {form: value for value in sorted(known) for form in escaped_forms(value)}, []
    for text in texts:
        if "\x1b" in text:
            coloured.append(text)
            text = _COLOUR.sub("", text)
        shaped |= dict.fromkeys(_shapes(text))
        leads |= {value: {"": None} for form, value in sought.items() if form in text}
        for lead, value, anywhere in assignments(text):
            leads.setdefault(value, {})["" if anywhere else lead] = None
    masks, plain = dict[str, str](), dict[str, str]()
    for number, secret in enumerate(sorted(shaped | leads, key=len, reverse=True), 1):
        mask = _mask(secret, number, shaped=secret in shaped)
        for lead in [""] if secret in shaped or "" in leads[secret] else leads[secret]:
            plain[lead + secret] = lead + mask
    for secret, mask in plain.items():
        for form, masked in [(secret, mask), *_split_forms(secret, mask, coloured)]:
            masks |= dict(zip(escaped_forms(form), escaped_forms(masked), strict=True))
    return {secret: masks[secret] for secret in sorted(masks, key=len, reverse=True)}  # one may hold another


def count_secrets(masks: dict[str, str]) -> int:
    """The number of secrets, however many escaped forms each has."""
    return len({_NUMBERED.findall(mask)[-1] for mask in masks.values() if not _COLOURED.search(mask)})


def _shapes(text: str) -> Iterator[str]:
    words = _LONG_WORD.finditer(text.encode("ascii", "replace").translate(_WORD_BYTES))
    for found in (found for word in words for found in _TOKEN.finditer(text, *word.span())):
        before = text[max(0, found.start() - 2) : found.start()]
        if not before[-1:].isalnum() or before in ("\\n", "\\t"):
            yield found[0]
    yield from (found[found.lastindex or 0] for found in _IN_CONTEXT.finditer(text))
    for block in _PRIVATE_KEY.findall(text):
        yield from re.findall(r"[A-Za-z0-9+/=]{20,}", block.replace("\\n", "\n"))


def _split_forms(secret: str, mask: str, texts: list[str]) -> Iterator[tuple[str, str]]:
    """The secret with colour codes inside it, as `grep --color` prints it, and its mask with the same codes."""
    pattern = f"((?:{_COLOUR.pattern})*)".join(map(re.escape, secret))
    for found in (found for text in texts for found in re.finditer(pattern, text) if found[0] != secret):
        yield found[0], "".join(map(str.__add__, mask, (*found.groups(), "")))


def _mask(secret: str, number: int, *, shaped: bool) -> str:
    """The start of a token names its issuer, and is kept. Any other value is masked whole."""
    if shaped and secret.startswith(":"):
        return f":{number:*<{len(secret) - 2}}@"
    mask = f"{secret[:3] * shaped}*masked{number}"
    return (mask if len(mask) <= len(secret) else f"*{number}").ljust(len(secret), "*")


def apply(masks: dict[str, str], text: str) -> str:
    for secret, mask in masks.items():
        text = text.replace(secret, mask)
    return text


def field(name: str, value: str) -> str:
    """A JSON object's field as a text to search, since some secrets are known only by their name."""
    return f'"{name}": "{value}"' if is_secret_name(name) else value


def apply_to_field(masks: dict[str, str], name: str, value: str) -> str:
    text = field(name, value)
    return apply(masks, value) if text == value else apply(masks, text)[len(name) + 5 : -1]


def apply_to_excerpt(masks: dict[str, str], text: str) -> str:
    """For a text that was cut short before it could be masked: any long enough piece of a secret is masked too."""
    text = apply(masks, text)
    characters = list(text)
    for secret, mask in masks.items():
        for at in range(len(secret) - _PIECE + 1):
            piece, masked = secret[at : at + _PIECE], mask[at : at + _PIECE]
            if piece != masked and piece in text:
                for found in re.finditer(re.escape(piece), text):
                    characters[found.start() : found.end()] = masked
    return "".join(characters)
