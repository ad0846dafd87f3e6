"""Help pages list every flag and command, their examples parse, and a mistyped command line says what was meant."""

import re
import shlex

import click
import pytest

from agenc_es.commands import COMMANDS, load_command
from agenc_es.commands._usage_errors import mistyped_command, usage_message


def parse(arguments):
    """As the program does, but without running the command."""
    name, *rest = arguments if arguments[0] in COMMANDS else ["run", *arguments]
    return load_command(name).make_context("agenc" if name == "run" else f"agenc {name}", rest)


def test_every_flag_has_help_and_is_on_its_commands_page():
    for command in map(load_command, ["run", *COMMANDS]):
        page = command.get_help(click.Context(command))
        for option in (each for each in command.params if isinstance(each, click.Option)):
            assert option.help and re.search(f"^  (-.*)?{option.opts[0]}\\b", page, re.MULTILINE), option.opts


def test_the_main_page_lists_every_command_once(agenc):
    listed = re.findall(r"^  ([a-z]+)  ", agenc("--help").out, re.MULTILINE)

    assert sorted(listed) == list(COMMANDS)


def test_every_example_is_a_valid_command_line(monkeypatch):
    monkeypatch.setattr("agenc_es.commands._replay_agent._stdin", lambda flags: b"")
    pages = "\n".join(load_command(name).help for name in ["run", *COMMANDS])
    examples = re.findall(r"^ +agenc ([^|>\n]*)", pages, re.MULTILINE)

    assert len(examples) > len(COMMANDS)
    for example in examples:
        parse(shlex.split(example, comments=True))


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("shwo last --full", "There is no command shwo. Did you mean `agenc show`?"),
        ("exprot last --format atif", "Did you mean `agenc export`?"),
        ("--json ls", "A command comes before its flags. Did you mean `agenc ls`?"),
        ("-p shwo --modle x", "There is no flag --modle. Did you mean --model?"),
        ("review the parser --modle x", "Did you mean --model?"),
        ("-p Go. --max-turns 3", "Did you mean --task-max-calls?"),
        ("ls -m x", "There is no flag -m. See `agenc ls --help`."),
        ("fork last --step 2", "Give --at the number of a model request"),
        ("show last --step 2", "Give --request the number of a model request"),
        ("why", "Give `last`, a session's id or a path."),
    ],
)
def test_a_usage_error_says_what_was_meant(typed, said):
    with pytest.raises(click.UsageError) as raised:
        parse(typed.split())

    assert said in usage_message(raised.value, typed.split())


def test_a_command_of_another_tool_is_told_from_a_prompt():
    assert "`agenc why --help`" in mistyped_command(["help", "why"])
    assert "`agenc -p TASK`" in mistyped_command(["run", "fix it"])
    assert [mistyped_command(each.split()) for each in ("", "help me", "run the tests", "hello")] == [None] * 4
