"""Plain `agenc show` stays short whatever a run holds, and says how to see the rest."""

import pytest

from tests.rig import trials
from tests.rig.model import Reply, ToolCall


def marked(name, filler):
    return f"{filler * 15_000}{name}{filler * 15_000}"


def assert_short_unless_full(agenc, target, names):
    plain, full = agenc("show", target), agenc("show", target, "--full")
    assert len(plain.out) < 10_000 and "--full` prints all of it" in plain.err
    assert [name for name in names if name not in full.out] == [] and not full.err


@pytest.mark.parametrize("filler", ["a\n", "aa"], ids=["many lines", "one line"])
def test_a_runs_long_prompt_reasoning_arguments_and_answer_are_shortened(agenc, filler):
    write = ToolCall("Write", {"file_path": "a.txt", "content": marked("WRITTEN", filler)})
    unknown = ToolCall("Other", {"text": marked("ARGUMENT", filler)})
    first = Reply(marked("SAID", filler), marked("THOUGHT", filler), [write, unknown])
    flags = "--completion-gate", "never", "--context-window", 1_000_000
    assert agenc.run([first, Reply(marked("ANSWER", filler))], *flags, task=marked("TASK", filler)).code == 0

    assert_short_unless_full(agenc, "last", ["TASK", "SAID", "THOUGHT", "WRITTEN", "ARGUMENT", "ANSWER"])


def test_so_are_those_of_an_imported_run(agenc):
    call = trials.tool("other", {"text": marked("ARGUMENT", "a\n")}, marked("RESULT", "aa"))
    answer = trials.reply(marked("ANSWER", "a\n"), reasoning_content=marked("THOUGHT", "aa"))
    path = trials.save(agenc.folder / "run.json", trials.trajectory(trials.user(marked("TASK", "aa")), call, answer))

    assert_short_unless_full(agenc, path, ["TASK", "ARGUMENT", "RESULT", "THOUGHT", "ANSWER"])
