"""Modes, grants, the user's own commands, partial rewinds and the session picker, in a real terminal."""

import json

from agenc_es.events import types as e
from tests.rig.agenc import BYPASS, DONE, KEY, call, sh
from tests.rig.model import Reply
from tests.rig.terminal import ENTER, ESC, Terminal, converse

SHIFT_TAB = "\x1b[Z"


def test_a_plan_is_carried_out_in_one_step_and_grants_and_modes_are_the_users_to_change(agenc):
    replies = [Reply("The plan."), call("Write", file_path="a", content="x"), DONE, Reply("A summary.")]
    with converse(
        agenc, replies, config='sandbox_mode = "danger-full-access"\npermissions.deny = ["Edit(z)"]'
    ) as terminal:
        terminal.press(SHIFT_TAB)
        terminal.sees("accepts edits")
        terminal.press(SHIFT_TAB)
        terminal.sees("· plan")
        terminal.say("Plan it.")
        terminal.sees("Carry out this plan?")
        terminal.say("y")
        terminal.sees("Allow it?")
        terminal.say("a")
        terminal.rests("1 file changed")
        for typed, shown in [
            ("/permissions", "Grant 1"),
            ("/permissions revoke 2", "with a number or all"),
            ("/permissions revoke 1", "Revoked Edit("),
            ("/permissions", "no grants"),
            ("/mode bypass", "would not limit commands"),
            ("/mode wild", "There is no mode wild"),
            ("/compact keep the figures", "Compacted"),
            ("/mode dont-ask", "never asks"),
            ("/clear", "a new session"),
        ]:
            terminal.say(typed)
            terminal.rests(shown)
        assert "never asks" in terminal.text.splitlines()[-1] and "Edit(z)" in terminal.text
        terminal.leave()

    planning, doing, *_, summary = (request.text for request in terminal.model.requests)
    assert "This is plan mode" in planning and "This is plan mode" not in doing and "keep the figures" in summary
    assert [x.mode for x in agenc.events(e.ModeChanged)] == ["default", "dontAsk"]
    assert agenc.run([DONE], "-c", bypass=False).code == 0
    assert agenc.events(e.TurnStarted)[-1].settings.permission_mode == "dontAsk"


def test_the_users_command_runs_once_without_keys_and_the_model_sees_it_later(agenc):
    (outside := agenc.folder / "outside").write_text(KEY)
    replies = [DONE, sh("cat made"), Reply("Seen.")]
    with converse(agenc, replies, BYPASS, env={"ANTHROPIC_API_KEY": KEY}) as terminal:
        terminal.say(f'!echo "key=$ANTHROPIC_API_KEY."; cat {outside}; exit 3')
        terminal.rests("exit 3 ·")
        assert "key=." in terminal.text and KEY not in terminal.text and not terminal.model.requests
        terminal.say("One.")
        terminal.rests("Done.")
        terminal.say(f"!echo ran >> {outside}; echo x > made; echo tick-$((6*7)); tail -f /dev/null")
        terminal.sees("tick-42")
        terminal.press(ESC)
        terminal.rests("interrupted")
        terminal.say("Two.")
        terminal.rests("Seen.")
        terminal.leave()

    first, *_, last = (request.text for request in terminal.model.requests)
    assert first.index("exit_code=3") < first.index("One.") and "tick-42" in last and KEY not in last
    assert "changed in this turn" not in terminal.text and "!echo ran" in agenc("show", "last").out
    assert "tick-42" in agenc("export", "last", "--format", "atif").out
    executed = agenc("replay", "last", "--execute")
    assert executed.code == 0 and "were not run" in executed.out and outside.read_text().count("ran") == 1


def test_only_the_files_or_only_the_conversation_is_rewound_and_the_lists_mark_the_forks(agenc):
    replies = [sh("echo 1 > a"), DONE, sh("echo 2 > b"), Reply("Again.")]
    with converse(agenc, replies, BYPASS, "First.") as terminal:
        terminal.rests("1 file changed")
        terminal.say("/rewind files")
        terminal.sees("before which message?")
        terminal.press(ENTER)
        terminal.sees("Rewind?")
        terminal.say("y")
        terminal.rests("The files are rewound")
        terminal.say("Second.")
        terminal.rests("1 file changed", times=2)
        terminal.say("/rewind conversation")
        terminal.sees("before which message?")
        terminal.press(ENTER)
        terminal.sees("No file will change")
        terminal.say("y")
        terminal.rests("Rewound.")
        terminal.leave()

    assert [path.name for path in agenc.work.iterdir()] == ["b"]
    assert "- a: deleted" in terminal.model.requests[2].text and "Done." in terminal.model.requests[2].text
    assert agenc("ls").out.count("(fork) First.") == 2 and "fork" not in json.loads(agenc("ls", "--json").out)[0]
    assert agenc("replay", json.loads(agenc("ls", "--json").out)[1]["id"], "--execute").code == 0
    with Terminal(agenc, "-r") as terminal:
        terminal.sees(f"{agenc.work.name} · fork · First. … Second.")
        terminal.press("2")
        terminal.rests("Again.")
    refused = agenc("-p", "-r")
    assert refused.code == 2 and "needs a session's id" in refused.err


def test_leaving_names_the_services_that_go_on(agenc):
    with converse(agenc, [sh("tail -f /dev/null", detach=True, yield_time_ms=250), DONE], BYPASS, "Go.") as terminal:
        terminal.rests("Done.")
        terminal.say("/quit")

        assert terminal.exit_code() == 0 and "tail -f /dev/null" in terminal.text.partition("are still running")[2]
