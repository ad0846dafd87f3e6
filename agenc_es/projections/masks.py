"""Common shapes of secret in text, each with a mask of its own length."""

import re
from collections.abc import Iterable, Iterator, Sequence

_TOKEN = re.compile(
    r"(?:sk-(?=[\w-]{0,200}?[A-Za-z0-9]{16})[\w-]{20,}"
    r"|[sr]k_(?:live|test)_\w{16,}|xai-\w{32,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|xox[abprs]-[\w-]{16,}|hf_[A-Za-z0-9]{30,}|npm_[A-Za-z0-9]{36}"
    r"|pypi-Ag[\w-]{40,}|eyJ[\w-]{8,2000}\.eyJ[\w-]{8,}\.[\w-]{16,})",
    re.ASCII,
)
_IN_CONTEXT = re.compile(
    r"://[\w.%-]{0,64}(:[\w.%~!+=-]{6,}@)|Bearer ([\w.~+/=-]{24,})"
    r"|(?:SECRET_ACCESS_KEY|secret_access_key)\W{1,5}([\w+/]{40})",
    re.ASCII,
)
_PRIVATE_KEY = re.compile(r"PRIVATE KEY(?: BLOCK)?-----(.{0,20000}?)(?:-----END|\Z)", re.DOTALL)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def masks_for(texts: Iterable[str], known: Sequence[str] = ()) -> dict[str, str]:
    """Each secret in the texts, with what replaces it. No two secrets' masks are alike."""
    secrets: dict[str, None] = {}
    coloured = []
    for text in texts:
        if "\x1b" in text:
            coloured.append(text)
            text = _COLOUR.sub("", text)
        secrets |= dict.fromkeys(each for each in known if each in text)
        for found in _TOKEN.finditer(text):
            before = text[max(0, found.start() - 2) : found.start()]
            if not before[-1:].isalnum() or before in ("\\n", "\\t"):
                secrets[found[0]] = None
        secrets |= dict.fromkeys(found[found.lastindex or 0] for found in _IN_CONTEXT.finditer(text))
        for block in _PRIVATE_KEY.findall(text):
            secrets |= dict.fromkeys(re.findall(r"[A-Za-z0-9+/=]{20,}", block.replace("\\n", "\n")))
    ordered = sorted(secrets, key=len, reverse=True)
    masks = {secret: _mask(secret, number) for number, secret in enumerate(ordered, 1)}
    return dict(pair for secret in ordered for pair in _split_forms(secret, masks[secret], coloured)) | masks


def count_secrets(masks: dict[str, str]) -> int:
    """The number of secrets, however many ways each is coloured."""
    return sum("\x1b" not in secret for secret in masks)


def _split_forms(secret: str, mask: str, texts: list[str]) -> Iterator[tuple[str, str]]:
    """The secret with colour codes inside it, as `grep --color` prints it, and its mask with the same codes."""
    pattern = f"((?:{_COLOUR.pattern})*)".join(map(re.escape, secret))
    for found in (found for text in texts for found in re.finditer(pattern, text) if found[0] != secret):
        yield found[0], "".join(map(str.__add__, mask, (*found.groups(), "")))


def _mask(secret: str, number: int) -> str:
    if secret.startswith(":"):
        return f":{number:*<{len(secret) - 2}}@"
    return f"{secret[:3]}*masked{number}".ljust(len(secret), "*")


def apply(masks: dict[str, str], text: str) -> str:
    for secret, mask in masks.items():
        text = text.replace(secret, mask)
    return text
