"""Other agents' trajectories: what is read from them, what is refused, and that exporting them loses nothing."""

import gzip
import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agenc_es.importers import atif_links, record_files, targets
from agenc_es.replay import export
from agenc_es.util.errors import BadInput
from tests.rig.atif import exported, harbors_objections, load
from tests.rig.trials import bash, delegation, reply, save, tool, trajectory, trial, user

COMPACTION = {"context_management": {"type": "compaction", "boundary": "replace"}}
PICTURE = [{"type": "text", "text": "See."}, {"type": "image", "source": {"media_type": "image/png", "path": "a.png"}}]
INVALID = {
    "schema_version": "1.4",
    "agent": {"name": "bent", "model": "its-model"},
    "mood": "odd",
    "steps": [
        {"step_id": 7, "source": "user", "message": {"asks": "much"}, "model_name": "misplaced", "timestamp": "noon"},
        {
            "source": "assistant",
            "message": None,
            "tool_calls": [{"id": "c1", "name": "Bash", "arguments": '{"command": "ls"}'}],
            "metrics": {"prompt_tokens": "12"},
            "llm_call_count": 0,
        },
        {"source": "tool", "observation": {"type": "tool_result", "content": "a.txt"}},
        {"source": "system", "observation": {"results": [{"source_call_id": "c1", "content": {"passed": False}}]}},
        delegation({"session_id": "elsewhere"}),
        user(PICTURE),
    ],
}

KEYS = """steps agent name version source message extra tool_calls tool_call_id function_name arguments command
observation results content source_call_id subagent_trajectory_ref trajectory_path trajectory_id subagent_trajectories
metrics prompt_tokens cost_usd logprobs final_metrics total_prompt_tokens total_cost_usd timestamp llm_call_count
continued_trajectory_ref schema_version reasoning_effort tool_definitions is_copied_context agenc agenc_original
agenc_trial result.json kind type text rewards reward verifier_result exception_info
step_results agent_result""".split()
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
SCALARS |= st.sampled_from(["agent", "user", "next.json", "\ud800", "\0", "0001-01-01T00:00+23:00", 10**400])
JSON = st.recursive(SCALARS, lambda x: st.lists(x, max_size=3) | st.dictionaries(st.sampled_from(KEYS), x, max_size=4))


def boxes(value):
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from boxes(item)


def leaves(value):
    if not isinstance(value, dict | list):
        return {value} - {None}
    return set().union(*map(leaves, value.values() if isinstance(value, dict) else value))


@st.composite
def damaged(draw):
    """A good trajectory with a few fields, at any depth, set to anything."""
    steps = user(), bash("ls"), delegation("next.json")
    document = trajectory(*steps, final_metrics={}, subagent_trajectories=[trajectory(reply(), trajectory_id="a")])
    for box in draw(st.lists(st.sampled_from(list(boxes(document))), max_size=4)):
        box[draw(st.sampled_from([*box] or KEYS) | st.sampled_from(KEYS))] = draw(JSON)
    return document


def linked(folder):
    """A run that is summarised by a subagent in a file, and goes on in another."""
    save(folder / "sub/summary.json", trajectory(reply("A summary.", 30), session_id="the-summary"))
    copied = reply("Earlier.", is_copied_context=True)
    save(folder / "next.json", trajectory(copied, reply("Later.", 50), notes="Second part."))
    steps = user(), reply("Earlier."), delegation("sub/summary.json", extra=COMPACTION)
    return save(folder / "trajectory.json", trajectory(*steps, continued_trajectory_ref="next.json"))


@pytest.mark.parametrize("minor", range(9))
def test_a_valid_file_of_any_version_goes_out_as_it_came_in(tmp_path, minor):
    document = trajectory(schema_version=f"ATIF-v1.{minor}", extra={"theirs": [1]})
    path = save(tmp_path / "run.json", document)

    again = exported(path)

    assert load(path).warnings == ()
    assert again["extra"].pop("agenc_original", {}) == ({"schema_version": f"ATIF-v1.{minor}"} if minor < 8 else {})
    assert again == document | {"schema_version": "ATIF-v1.8"}


@pytest.mark.parametrize(
    ("name", "arguments", "command"),
    [
        ("bash_command", {"keystrokes": "ls -l\n"}, "ls -l"),
        ("Bash", {"command": "make"}, "make"),
        ("exec_command", {"cmd": "make"}, "make"),
        ("shell", {"command": ["bash", "-lc", "make all"]}, "make all"),
        ("shell", {"command": ["rm", "a b"]}, "rm 'a b'"),
        ("str_replace_editor", {"command": "view"}, ""),
    ],
)
def test_the_shell_text_of_other_agents_tools_is_found(tmp_path, name, arguments, command):
    (call,) = load(save(tmp_path / "run.json", trajectory(tool(name, arguments, "out")))).steps[0].calls

    assert (call.command, call.result) == (command, "out")


def test_an_invalid_file_is_read_with_a_warning_and_loses_no_value(tmp_path):
    path = save(tmp_path / "run.json", INVALID)

    run = load(path)

    assert (run.model, run.usage.input, run.steps[1].calls[0].command) == ("its-model", 12, "ls")
    assert [step.observation for step in run.steps[2:4]] == ["a.txt", '{"passed": false}']
    assert run.steps[5].text == "See.\n[image: a.png]"
    assert len(run.warnings) == 1 and "does not fit ATIF at schema_version" in run.warnings[0]
    assert leaves(INVALID) <= leaves(exported(path))


def test_continuations_and_subagents_become_one_document(tmp_path):
    path = linked(tmp_path / "run")

    run, document = load(path), exported(path)

    assert [(step.number, step.inherited) for step in run.steps[3:]] == [(4, True), (5, False)]
    assert (run.steps[2].kind, run.subagents[0].steps[0].text, run.warnings) == ("compaction", "A summary.", ())
    assert (run.usage.input, run.cost) == (180, 0.03)
    assert all(leaves(json.loads(file.read_text())) <= leaves(document) for file in path.parent.rglob("*.json"))
    assert exported(save(tmp_path / "alone/run.json", document)) == document


@pytest.mark.parametrize("stated", [50, 150])
def test_a_continuation_is_counted_once_whether_or_not_its_totals_start_again(tmp_path, stated):
    save(tmp_path / "next.json", trajectory(reply(tokens=50), final_metrics={"total_prompt_tokens": stated}))
    first = trajectory(reply(), final_metrics={"total_prompt_tokens": 100}, continued_trajectory_ref="next.json")

    assert load(save(tmp_path / "run.json", first)).usage.input == 150


@pytest.mark.parametrize("link", ["../outside.json", "ABSOLUTE", "symlink.json", "pipe", "run.json", "gone", "a\0"])
def test_a_reference_leads_only_to_another_plain_file_in_the_folder(tmp_path, link):
    outside = save(tmp_path / "outside.json", trajectory(reply("Private.")))
    link = str(outside) if link == "ABSOLUTE" else link
    path = save(tmp_path / "in/run.json", trajectory(delegation(link), continued_trajectory_ref=link))
    (path.parent / "symlink.json").symlink_to(outside)
    os.mkfifo(path.parent / "pipe")

    run = load(path)

    assert (len(run.steps), run.subagents) == (1, ()) and "was not read" in run.warnings[0]
    assert "Private." not in leaves(exported(path))


def test_a_cycle_or_a_long_chain_of_files_ends_with_a_warning(tmp_path):
    for number in range(20):
        save(tmp_path / f"{number}.json", trajectory(delegation(f"{number + 1}.json")))
    for name in "ab":
        save(tmp_path / f"{name}.json", trajectory(user(), continued_trajectory_ref="b.json"))

    assert f"{atif_links.MAX_LINK_DEPTH} levels deep" in load(tmp_path / "0.json").warnings[0]
    assert "more than once" in load(tmp_path / "a.json").warnings[0]


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_the_encoding_and_the_name_make_no_difference(tmp_path, encode):
    text = json.dumps(trajectory(user("Héllo, agenc-transcript.")), indent=1, ensure_ascii=False)

    plain, other = (targets.load(str(save(tmp_path / x, y))).log for x, y in (("a", text), ("b", encode(text))))

    assert (plain.session, plain.rows) == (other.session, other.rows)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"steps": [', "not valid JSON"),
        ("[]", "no list of `steps`"),
        ("", "not an agenc transcript, nor ATIF: it is empty"),
        ("```json\n{}\n```", "it begins with '```json"),
        ('{"schema_version": "ATIF-v2.0", "steps": []}', "uses ATIF-v2.0"),
        ('{"steps":' + "[" * 100 + "]" * 100 + "}", "nested more than 100 deep"),
        pytest.param("[" * 100_000, "nested more than 100 deep", id="deep"),
        pytest.param("[" + "9" * 5000 + "]", "too long", id="number"),
    ],
)
def test_what_is_not_a_trajectory_is_refused_by_name_and_cause(tmp_path, content, cause):
    with pytest.raises(BadInput, match=f"run.json.*{cause}"):
        load(save(tmp_path / "run.json", content))


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    os.truncate(path := save(tmp_path / "run.json", '{"steps": []}'), record_files.MAX_BYTES + 1)

    with pytest.raises(BadInput, match="larger than 128 MiB"):
        load(path)


def test_any_json_gives_a_run_or_a_typed_error_and_harbor_accepts_the_export(tmp_path):
    texts = {export.as_atif(targets.load(str(x)))[0] for x in (linked(tmp_path), save(tmp_path / "bent", INVALID))}
    texts.add(export.as_atif(targets.load(str(trial(tmp_path, "never__started", False))))[0])

    @settings(max_examples=150)
    @given(damaged() | JSON, damaged(), st.dictionaries(st.sampled_from(KEYS[-6:]), JSON, max_size=2))
    def check(document, other, result):
        folder = trial(tmp_path, run=False, **result)
        save(folder / "agent/trajectory.json", json.dumps(document))
        save(folder / "agent/next.json", other)
        try:
            run = load(folder)
        except BadInput:
            return
        texts.add(text := export.as_atif(targets.load(str(folder), salvage=True))[0])
        again = load(save(tmp_path / "again/run.json", text))
        assert (len(again.steps), again.usage) == (len(run.steps), run.usage)
        assert not any("does not fit" in warning for warning in again.warnings)

    check()

    assert len(texts) > 30
    assert harbors_objections([save(tmp_path / f"out/{n}.json", text) for n, text in enumerate(sorted(texts))]) == {}


def test_every_command_that_repairs_a_file_says_so(agenc):
    path = save(agenc.work / "a.json", trajectory({"source": " User ", "message": "Go."}, reply()))

    why, exported = agenc("why", path), agenc("export", path, "--format", "atif")

    assert "warning" in why.err and "warning" in exported.err
    assert json.loads(exported.out)["steps"][0]["source"] == "user"
