"""The terminal's parts that need no terminal."""

import asyncio
import json
import re

import pytest

from agenc_es.events import types as e
from agenc_es.events.settings import Settings
from agenc_es.projections.state import State
from agenc_es.projections.totals import Totals
from agenc_es.ui.terminal import calls, paint, status
from agenc_es.ui.terminal.menu import Menu
from agenc_es.util.redaction import Redactor
from tests.rig.agenc import KEY


def unstyled(block, width=80):
    return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(paint.lines(block, width)))


def called(name, **arguments):
    return e.ToolCalled(call_id="1", name=name, arguments=json.dumps(arguments))


@pytest.mark.parametrize("render", [paint.text, paint.row, paint.markdown, paint.error, lambda x: paint.diff(x, 9)])
@pytest.mark.parametrize("data", ["\x1b[2J", "\x9b2J", "a\rb", "\x01\x02", "\u202e", "&#x202e;&#27;", "[a](http://b)"])
def test_data_brings_no_control_character(render, data):
    assert unstyled(render(f"x {data} y")).isprintable()


@pytest.mark.parametrize("source", ["a Vec<T> b", "<div>\nkept\n</div>", "[bold]x[/bold] :smile:"])
def test_markdown_keeps_what_looks_like_markup(source):
    assert unstyled(paint.markdown(source)).strip() == source


def test_code_has_no_margin_to_be_copied_with_it():
    assert unstyled(paint.markdown("```python\nif a:\n    b()\n```")).strip("\n") == "if a:\n    b()"


@pytest.mark.parametrize(
    ("call", "shown"),
    [
        (called("exec_command", cmd="ls", workdir="src", yield_time_ms=5), 'Run ls workdir="src"'),
        (called("Grep", pattern="a.*b", glob="*.py"), 'Grep a.*b glob="*.py"'),
        (called("mcp__db__put", content="x"), 'db: put content="x"'),
        (e.ToolCalled(call_id="1", name="Novel", arguments="[1"), "Novel"),
    ],
)
def test_any_call_has_a_title(call, shown):
    assert unstyled(calls.title(call)) == shown


def test_a_command_to_approve_is_shown_to_its_end():
    assert unstyled(calls.title(called("exec_command", cmd="true\n" * 500 + "touch a"), whole=True)).endswith("touch a")


@pytest.mark.parametrize("rest", ["", f"{KEY}\n", "\0", "x\n" * 300_000], ids=["plain", "key", "binary", "large"])
def test_an_edit_is_shown_whatever_the_file_and_without_a_key(tmp_path, rest):
    (path := tmp_path / "a").write_text(f"old\n{rest}")

    call = called("Edit", file_path="a", old_string="old", new_string="new")
    shown = calls.proposed(call, str(path), Redactor.of([KEY]))

    assert "-old\n+new" in shown and KEY not in shown


@pytest.mark.parametrize(
    ("keys", "line", "choice"),
    [
        ([], "A", 1),
        ([], "no", 2),
        (["down"] * 5 + ["enter"], "", 2),
        (["enter"], "", None),
        (["y"], "", None),
        ([], "add tests", None),
        ([], "ya", None),
    ],
)
def test_a_question_takes_an_answer_but_no_sentence_and_no_enter_that_was_on_its_way(monkeypatch, keys, line, choice):
    monkeypatch.setattr("agenc_es.ui.terminal.menu.PAUSE_SECONDS", 3600)

    async def answer():
        menu = Menu("Allow it?", ["Once", "Always", "No"], "yan", 0)
        for key in keys:
            menu.press(key)
        menu.answer(line)
        menu.press("escape")
        return menu.choice.result()

    assert asyncio.run(answer()) == choice


def test_a_narrow_status_line_keeps_the_figures():
    settings = Settings(provider="deepseek", model="a-model-with-a-very-long-name", base_url="")

    assert status.line(settings, State(), Totals(), 75, 37) == "a-model-wit… · ctx 0% · $0.00 · 1m15s"


@pytest.mark.parametrize(
    ("before", "name", "arguments", "changes"),
    [
        (b"a\nb\na\n", "Edit", {"old_string": "a", "new_string": "c", "replace_all": True}, ["-a", "+c", "-a", "+c"]),
        (b"a\nb\na\n", "Edit", {"old_string": "a", "new_string": "c"}, ["-a", "+c"]),
        (b"a\r\nb\r\n", "Edit", {"old_string": "a\nb", "new_string": "a\nc"}, ["-b", "+c"]),
        ("a\nb\n".encode("utf-16"), "Edit", {"old_string": "a\nb", "new_string": "a\nc"}, ["-b", "+c"]),
        (b"a\r\nb\r\n", "Write", {"content": "a\nc\n"}, ["-b", "+c"]),
        (b"a\r\nb\r\n", "Write", {"content": "a\nc\n", "verbatim": True}, ["-a", "-b", "+a", "+c"]),
    ],
)
def test_the_change_to_approve_is_the_one_that_the_tool_would_make(tmp_path, before, name, arguments, changes):
    (path := tmp_path / "a").write_bytes(before)

    shown = calls.proposed(called(name, file_path="a", **arguments), str(path), Redactor())

    assert [line[:2] for line in shown.split("\n") if line.startswith(("-", "+"))] == changes
    assert ("occurs 2 times" in shown) == (arguments == {"old_string": "a", "new_string": "c"})
