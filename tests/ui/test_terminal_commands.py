"""Starting the terminal, and its /commands."""

import json
from pathlib import Path

import pytest

from agenc_es.providers.presets import PRESETS
from agenc_es.ui.terminal.slash_commands import COMMANDS
from tests.rig.agenc import BYPASS, DONE, KEY, sh
from tests.rig.files import write
from tests.rig.model import Reply
from tests.rig.terminal import ENTER, Terminal, converse


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "needs a terminal. Give a task with -p"),
        (["show me the tests"], "needs a terminal"),
        (["shwo"], "Did you mean `agenc show`?"),
        (["shwo", "last"], "Did you mean `agenc show`?"),
        (["reports"], "put -- before it: `agenc -- reports`"),
        (["--", "reports"], "needs a terminal"),
        (["--", "show", "last"], "needs a terminal"),
        (["--output-format", "json"], "--output-format is for a headless run. Add -p"),
        (["--deadline", "+60"], "--deadline is for a headless run. Add -p"),
    ],
)
def test_what_cannot_be_interactive_is_refused_in_one_line(agenc, arguments, words):
    ran = agenc(*arguments)

    assert (ran.code, ran.err.count("\n")) == (2, 1) and words in ran.err and not agenc.home.exists()


def test_a_headless_run_loads_no_terminal_library(agenc):
    ran = agenc.run([DONE], env={"PYTHONPROFILEIMPORTTIME": "1"})

    loaded = {line.rpartition("|")[2].strip() for line in ran.err.splitlines()}
    assert ran.code == 0 and "click" in loaded and not loaded & {"rich", "prompt_toolkit"}


def test_with_no_model_onboarding_is_offered(agenc):
    with Terminal(agenc) as terminal:
        terminal.sees("Choose one now?")
        terminal.say("n")

        assert terminal.exit_code() == 1 and "DEEPSEEK_API_KEY" in terminal.text
    assert not list(agenc.home.glob("sessions/*"))


def test_onboarding_leads_into_the_session_with_the_key_that_it_saved(agenc):
    model = agenc.serve([DONE])
    addresses = {f"{preset.variable}_BASE_URL": f"{model.url}/v1" for preset in PRESETS.values() if preset.base_url}
    with Terminal(agenc, "Go.", env=addresses) as terminal:
        for question, answer in ("now?", ""), ("Provider [", "deepseek"), ("not shown", KEY), ("Model [", "1"):
            terminal.sees(question)
            terminal.say(answer)
        terminal.rests("Done.")

    assert KEY in str(model.requests[-1].headers) and "Go." in model.requests[-1].text and KEY not in terminal.text


@pytest.mark.parametrize(("answer", "shown"), [("y", "ctx 0% "), ("", " · ctx ")])
def test_a_projects_config_is_shown_and_used_only_if_trusted(agenc, answer, shown):
    write(agenc.work, {".agenc/config.toml": "context_window = 50000\n"})
    with Terminal(agenc, *agenc.flags(agenc.serve([DONE])), columns=200) as terminal:
        terminal.sees("Trust it?")
        assert "context_window = 50000" in terminal.text
        terminal.say(answer)
        if not answer:
            terminal.sees("Go on without")
            terminal.say("y")
        terminal.rests(shown)

    assert ("ctx 0% " in terminal.text) == (agenc.home / "trusted-projects.json").exists() == bool(answer)


def test_the_commands_report_export_and_switch_provider(agenc):
    write(agenc.work, {"a": "old\n"})
    other = agenc.serve([Reply("From the other.")])
    with converse(agenc, [sh("echo new > a"), DONE], BYPASS, env={"ANTHROPIC_API_KEY": KEY}) as terminal:
        for typed, shown in [
            ("/rewind", "no earlier turn"),
            ("/export", "nothing to export"),
            ("/a/path is no command", "Done."),
            ("/help", "Ctrl-J"),
            ("/dif", "-old\n+new"),
            ("/ps", "No services"),
            ("/cots", "Did you mean /cost?"),
            ("/rewind undo", "no rewind to undo"),
            ("/model deepseek", "deepseek needs a key"),
            ("/model second", "openai-compatible:second"),
            (f"/model anthropic:third {other.url}/v1", "anthropic:third"),
            ("Go on.", "From the other."),
            ("/export ../run.jsonl", "Wrote"),
        ]:
            terminal.say(typed)
            terminal.rests(shown)
        terminal.say("/export ../run.json")
        terminal.rests("Wrote", times=2)
        terminal.say("/quit")
        assert terminal.exit_code() == 0

    assert other.requests[0].protocol == "messages" and "/a/path is no command" in other.requests[0].text
    assert agenc("replay", agenc.folder / "run.jsonl").code == 0
    assert json.loads((agenc.folder / "run.json").read_text())["schema_version"].startswith("ATIF")


def test_a_session_is_taken_up_again_by_flag_or_from_the_picker(agenc):
    agenc.run([Reply("About apples.")], task="Apples?")
    agenc.run([Reply("About pears.")], task="Pears?")
    with converse(agenc, [DONE], "-c") as terminal:
        terminal.rests("About pears.")
        assert "Apples?" not in terminal.text
        terminal.say("/resume")
        terminal.sees("· Apples?")
        terminal.press(ENTER)
        terminal.rests("About apples.")
        terminal.say("More.")
        terminal.rests("Done.")
        terminal.say("/new")
        terminal.rests("a new session")
        terminal.say("Plums?")
        terminal.rests("Done.", times=2)

    resumed, new = (request.text for request in terminal.model.requests)
    assert "Apples?" in resumed and "Pears?" not in resumed and "Apples?" not in new


def test_every_command_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "terminal.md").read_text(encoding="utf-8")

    assert [name for name in COMMANDS if f"| `{name}" not in page] == []
