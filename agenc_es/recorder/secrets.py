"""What of an exchange may be stored. A key is learnt from where the agent sends it, and is then withheld everywhere."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from urllib.parse import unquote

from agenc_es.projections.stream_text import Edit, edited, field_texts
from agenc_es.providers.sse import begins_a_stream
from agenc_es.util.redaction import MARK, MIN_KEY_LENGTH, Redactor
from agenc_es.util.secret_names import escaped_forms, is_secret_name

Headers = tuple[tuple[str, str], ...]

_REQUEST_HEADERS = "content-type user-agent anthropic-version anthropic-beta openai-beta".split()
_RESPONSE_HEADERS = "content-type retry-after retry-after-ms x-should-retry request-id x-request-id".split()
_CREDENTIALS = ("sig", "signature", "code")  # and any secret name
_PARAMETER = re.compile(r"(?<=[?&])([^=&]*)=([^&]*)")
_FIELD_HINTS = (b'key"', b'token"', b'secret"', b'authorization"', b'password"', b'auth"')
_CONVERSATION = "messages input system instructions prompt content output choices"
_SCHEMAS = "parameters input_schema input_examples schema"  # the rest of a tool may hold an MCP server's token
_NOT_SEARCHED = frozenset(f"{_CONVERSATION} {_SCHEMAS}".split())
_SHORTEST_KEY = 8
_PLACEHOLDER = re.compile(r"test|dummy|fake|mock|example|local|abc123|1234|0000|xxxx", re.IGNORECASE)
_KEY_VARIABLE = re.compile(r"(\b|_)(API_?KEY|O?AUTH_TOKEN)$")
# Inside an argument, which may be a task that quotes code, a name must be a variable's, a flag's or a parameter's.
_ASSIGNMENT = re.compile(r"""(^[\w.-]+(?==\S+\Z)|\b[A-Z][A-Z\d_]*|--[\w-]+|(?<=[?&])[\w-]+)=["']?([^\s"'&]+)""")


def learn(redactor: Redactor, keys: Iterable[str]) -> None:
    if forms := [form for key in keys if not _is_placeholder(key) for form in escaped_forms(key)]:
        redactor.add(forms, _SHORTEST_KEY)


def _is_placeholder(key: str) -> bool:
    """Local servers take any key, and to withhold one such as `dummy` would damage ordinary text."""
    if len(key) >= MIN_KEY_LENGTH:
        return False
    is_mixed = re.search(r"(?i:[a-z].*\d|\d.*[a-z])|[a-z][A-Z].*[a-z][A-Z]", key)
    return len(key) < _SHORTEST_KEY or not is_mixed or bool(_PLACEHOLDER.search(key))


def in_environment(variables: Iterable[tuple[str, str]]) -> Iterator[str]:
    """An agent may use one of these only late in its run, when the files and the command are already stored."""
    return (value.strip() for name, value in variables if _KEY_VARIABLE.search(name))


def in_request(path: str, headers: Headers) -> Iterator[str]:
    for name, value in headers:
        if _is_credential(name):
            yield from re.split(r"[\s;,]+", value)  # after a scheme such as Bearer, or between cookies
    yield from _in_query(path)


def _in_query(path: str) -> Iterator[str]:
    for name, value in _PARAMETER.findall(path):
        if _is_credential(unquote(name)):
            yield from (value, unquote(value))


def in_body(body: bytes) -> Iterator[str]:
    """The values of JSON fields such as `api_key`, outside the conversation, and of such fields in a form."""
    if begins_a_stream(body):  # it is neither, and may be too large to copy
        return
    if re.fullmatch(rb"\w+=[!-~]*", body):
        yield from _in_query(f"?{body.decode()}")
    elif any(map(body.lower().__contains__, _FIELD_HINTS)):  # parsing costs more
        with suppress(ValueError, RecursionError):
            yield from _in_fields(json.loads(body))


def _in_fields(value: object) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _in_fields(item)
    for name, item in value.items() if isinstance(value, dict) else ():
        if isinstance(item, str) and _is_key_name(name):
            yield item.removeprefix("Bearer ")
        elif name not in _NOT_SEARCHED:
            yield from _in_fields(item)


def in_command(command: Sequence[str]) -> Iterator[str]:
    """The values in `--api-key VALUE`, `--api-key=VALUE` and `API_KEY=VALUE`."""
    return (command[index][start:end] for index, start, end in _command_spans(command))


def safe_command(redactor: Redactor, command: Sequence[str]) -> tuple[str, ...]:
    """A key that a flag or a variable names is withheld however short it is."""
    safe = list(command)
    for index, start, end in reversed(list(_command_spans(command))):
        safe[index] = safe[index][:start] + MARK.decode() + safe[index][end:]
    return tuple(map(redactor.clean_text, safe))


def _command_spans(command: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    for index, (flag, argument) in enumerate(pairwise(["", *command])):
        is_one_word = re.fullmatch(r"[^\s-]\S*", argument)  # a switch such as --no-auth may come before the task
        if is_one_word and re.fullmatch(r"-[\w-]+", flag) and is_secret_name(flag.lstrip("-")):
            yield index, 0, len(argument)
        else:
            assignments = _ASSIGNMENT.finditer(argument)
            yield from ((index, *found.span(2)) for found in assignments if is_secret_name(found[1].lstrip("-")))


def _is_key_name(name: str) -> bool:
    return name.lower().endswith("authorization") or (is_secret_name(name) and "idempotency" not in name.lower())


def _is_credential(name: str) -> bool:
    return name.lower() in _CREDENTIALS or _is_key_name(name)


def safe_path(redactor: Redactor, path: str) -> str:
    """A key in the query is withheld however short it is."""
    safe = _PARAMETER.sub(lambda found: f"{found[1]}=withheld" if _is_credential(unquote(found[1])) else found[0], path)
    return redactor.clean_text(safe)


def safe_headers(redactor: Redactor, headers: Headers, status: int | None = None) -> Headers:
    """Those of a request or, given its `status`, of a response. Rate limits are kept where they explain a failure."""
    kept = _REQUEST_HEADERS if status is None else _RESPONSE_HEADERS
    return tuple(
        (name.lower(), redactor.clean_text(value))
        for name, value in headers
        if name.lower() in kept or ((status or 0) >= 400 and "ratelimit" in name.lower())
    )


def safe_response(redactor: Redactor, body: bytes) -> bytes:
    """A model that repeats a key spreads it over several events of its stream."""
    texts = field_texts(body) if redactor.fingerprints else {}
    return redactor.clean(edited(body, {path: _withheld(redactor, text) for path, text in texts.items()}))


def _withheld(redactor: Redactor, text: str) -> Iterator[Edit]:
    data = text.encode(errors="surrogatepass")
    for span in redactor.spans(data)[0]:
        start, end = (len(data[:at].decode(errors="surrogatepass")) for at in span)
        yield start, end, MARK.decode()
