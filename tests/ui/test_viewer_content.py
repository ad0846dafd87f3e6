"""What a page holds: diffs, masks and limits."""

import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st

from agenc_es.events.blob import Blob, unpack
from agenc_es.projections.run import Call, FileChange, Trial, TrialError, Unreadable
from agenc_es.ui.viewer.diffs import Differ
from agenc_es.ui.viewer.limits import Limits, largest_cap
from agenc_es.ui.viewer.page import page
from tests.rig.viewer import block, changed, ran, recorded, run_with

TOKEN = "ghp_" + "made0up" * 6
LINES = st.lists(st.sampled_from(["a", "b", "+c", ""]), max_size=30)


def html(*runs, **limits):
    return page("title", runs, Limits(**limits)).html


def text_of(lines):
    return "".join(f"{line}\n" for line in lines)


@given(LINES, LINES, LINES, LINES)
def test_a_diff_turns_the_old_file_into_the_new(head, old, new, tail):
    before, after = head + old + tail, head + new + tail
    diff = Differ(Limits()).describe(changed(text_of(before), text_of(after))).get("diff", "")

    built, at = [], 0
    for line in diff.splitlines():
        if line.startswith("@@"):
            first, count = map(int, line.split()[1][1:].split(","))
            built, at = built + before[at : first - bool(count)], first - bool(count)
            continue
        if line[0] != "+":
            assert before[at] == line[1:]
            at += 1
        built += [line[1:]] * (line[0] != "-")
    assert built + before[at:] == after


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        (evolve(changed("", ""), after=Blob("0" * 64, lambda digest: unpack(digest, None))), "--with-files"),
        (FileChange(path="a", change="added"), "not captured"),
        (FileChange(path="a", change="added", after=Blob.of(b"")), "It is empty"),
        (FileChange(path="a", change="deleted", before=Blob.of(b"caf\xe9\n")), "@@ -1,1 +0,0 @@\n-caf\\xe9"),
        (changed("a\n", "a\n"), "the same"),
        (changed("a\n", "a"), "+a\n\\ No newline at end of file"),
        (changed("a", "\0b"), "binary file of 2 bytes"),
        (changed("a", "b" * 500_001), "Too large to compare: 500,001 bytes"),
        (changed("a\n" * 3000, "b\n" * 3000), "the changes span 3,000 lines"),
        (changed("a\n" * 9000 + "b\n", "a\n" * 9000 + "c\n"), "@@ -8998,4 +8998,4 @@"),
    ],
)
def test_a_file_has_a_diff_or_the_reason_for_none(file, expected):
    (shown,) = block(html(run_with({"files": (file,)})))["steps"][0]["files"]

    assert expected in shown.get("diff", shown.get("note"))


def test_files_past_the_limits_are_counted_or_named():
    step = block(html(run_with({"files": (changed("a\n", "b\n"),) * 5}), files=2, page_file_bytes=4))["steps"][0]

    assert "diff" in step["files"][0] and "no room" in step["files"][1]["note"] and step["moreFiles"] == 3


def test_a_secret_is_masked_wherever_it_is_even_across_a_cut():
    straddling = f"{'x' * 80} {TOKEN} {'x' * 500}"
    step = ran(f"echo {TOKEN}", straddling) | {"reasoning": TOKEN, "files": (changed("", TOKEN, TOKEN),)}
    run = run_with(step, name=TOKEN, trial=Trial(name="", task="", verifier_output=TOKEN))

    made = page("title", [evolve(run, subagents=(run,)), Unreadable("torn", TOKEN)], Limits(text=200))

    assert made.secrets == 1 and "made0up" not in made.html and "ghp*masked1" in made.html


def test_a_password_known_from_one_trial_is_masked_in_another():
    password = "made0up" * 5
    assert password not in html(run_with({"text": password}), run_with({"text": f"Bearer {password}"}))


def test_a_diff_from_the_middle_of_a_private_key_is_masked():
    lines = ["-----BEGIN PRIVATE KEY-----", *(f"{'madeup' * 10}{n:04}" for n in range(20)), "-----END PRIVATE KEY-----"]

    made = html(run_with({"files": (changed(text_of(lines), text_of(lines[:10] + lines[11:])),)}))

    assert "madeup" not in made and block(made)["steps"][0]["files"][0]["removed"] == 1


def test_a_full_page_cuts_its_longest_texts_and_keeps_both_their_ends():
    short, long = "s" * 300, f"first{'x' * 50_000}last"

    made = html(*[run_with({"text": short}, {"text": long})] * 20, page_text=30_000)

    kept, cut = (step["text"] for step in block(made, "run-19")["steps"])
    assert kept == short and cut.startswith("first") and cut.endswith("last") and "characters left out" in cut
    assert 1_000 < len(cut) < 1_300 and block(made, "index")["cut"] == 20


@given(st.lists(st.integers(0, 100)), st.integers(0, 500))
def test_the_cap_is_the_highest_that_fits(sizes, room):
    fitting = [cap for cap in range(81) if sum(min(size, cap) for size in sizes) <= room]

    assert largest_cap(sizes, room, 80) == max(fitting)


def test_the_step_of_a_finding_is_never_left_out():
    detail = block(html(recorded("diverging/shell-policy-failure"), steps=1))

    assert detail["steps"] and {x["number"] for x in detail["steps"]} == {x["at"] for x in detail["findings"]} - {None}


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ('{"text": "a\\nb", "n": [1]}', [["text", "a\nb"], ["n", "[1]"]]),
        ('{"broken', [["arguments", '{"broken']]),
        ("[1]", [["arguments", "[1]"]]),
        ("[" * 5000, [["arguments", "[" * 5000]]),
    ],
    ids=["object", "broken", "list", "deep"],
)
def test_arguments_are_shown_by_name_or_as_they_came(arguments, shown):
    run = run_with({"calls": (Call(id="1", name="tool", arguments=arguments),)})

    assert block(html(run))["steps"][0]["calls"][0]["arguments"] == shown


def test_the_argument_that_is_the_command_is_not_shown_twice():
    call = Call(id="1", name="type", arguments='{"keys": "ls\\n", "wait": 1}', command="ls")

    assert block(html(run_with({"calls": (call,)})))["steps"][0]["calls"][0]["arguments"] == [["wait", "1"]]


def test_no_part_of_a_secret_is_left_where_a_finding_cuts_its_evidence():
    def trial(name, *steps, **fields):
        return run_with(*steps, name=name, trial=Trial(name=name, task=name, reward=0.0, **fields))

    exited = TrialError(type="NonZeroAgentExitCodeError", message="Command failed (exit 1): agent")
    made = page(
        "title",
        [
            trial("start", ran(f": {'x' * 160} {TOKEN}"), ran(": y")),
            trial("end", {"reasoning": f"{TOKEN} {'x' * 180}"}),
            trial("tests", verifier_output=f"1 failed\nE   AssertionError: {'x' * 260} {TOKEN}"),
            trial("printed", error=exited, agent_output=f"error: {'x' * 370} {TOKEN}x"),
        ],
    )

    kinds = [each["findings"][0]["kind"] for each in block(made.html, "index")["runs"]]
    assert kinds == ["damaged_calls", "empty_reply", "tests_failed", "agent_crashed"]
    assert "made0up" not in made.html and made.secrets == 2


def test_a_trial_with_a_reward_but_no_result_has_not_passed():
    run = run_with({"text": "Done."}, trial=Trial(name="a", task="a", reward=1.0, finished=False))
    assert block(html(run), "index")["runs"][0]["outcome"] == "unfinished"


def test_a_group_whose_only_known_costs_are_zero_shows_none():
    def group_cost(*costs):
        trial = Trial(name="a", task="t", reward=0.0)
        return block(html(*(run_with(cost=cost, trial=trial) for cost in costs)), "index")["groups"][0]["cost_usd"]

    assert [group_cost(0.0, None), group_cost(0.0, 0.0), group_cost(0.5, None)] == [None, 0.0, 0.5]
