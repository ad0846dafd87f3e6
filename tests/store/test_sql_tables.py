"""The tables for analysis, as the commands keep them and as docs/sql.md describes them."""

import re
import subprocess

import pytest

from agenc_es.projections import own_rows
from tests.rig import logs, trials
from tests.rig.agenc import BYPASS, CHECKOUT, DONE, call, sh, wait_until
from tests.rig.conversation import Conversation
from tests.rig.files import FIXTURES
from tests.rig.model import Fault, Reply
from tests.rig.recording import record, sdk_agent
from tests.rig.rewinding import back, go, undo
from tests.rig.simulation import Simulation
from tests.rig.sql_tables import TABLES, assert_agrees, assert_all_agree, everything, query
from tests.store.test_released_formats import restore

PAGE = (CHECKOUT / "docs" / "sql.md").read_text(encoding="utf-8")
RATE_LIMIT = Reply(fault=Fault("http", 429, retry_after=0))


def test_the_documented_queries_answer_and_every_column_is_documented(agenc):
    write = call("Write", file_path="a.txt", content="x" * 5_000)
    agenc.run([RATE_LIMIT, write, sh("echo no; exit 3"), sh("echo no; exit 3"), DONE])
    own = agenc.log().session
    calls = query(
        agenc.home, "SELECT step, tool, status, exit_code, length(arguments) > 5000, error LIKE 'no%' FROM tool_calls"
    )
    assert calls == [(3, "Write", "ok", None, 1, None), *((n, "exec_command", "error", 3, 0, 1) for n in (4, 5))]
    for name, reward in (("a__1", 1.0), ("a__2", 0.0)):
        run = trials.trajectory(trials.user(), *[trials.bash("ls")] * (reward == 0), trials.reply())
        agenc("import", trials.trial(agenc.folder / "job", name, run, reward=reward))

    totals, models, failing, files, outcomes = (
        query(agenc.home, x) for x in re.findall(r"```sql\n(.*?)```", PAGE, re.S)
    )

    listed = next(row for row in assert_all_agree(agenc) if row["id"] == own)
    assert totals[0] == (own, "agenc", listed["model_calls"], 3, listed["input_tokens"], listed["output_tokens"], None)
    assert models[0][:3] == ("scripted", listed["model_calls"] + 3, 1)  # with the trials' replies
    assert failing == [(own, "echo no; exit 3", 2, 4)]
    assert files == [("a.txt", 1, 1)]
    assert [row[1:4] for row in outcomes] == [(0, 1, 2.0), (1, 1, 1.0)]
    for table in TABLES:
        section = PAGE.partition(f"### `{table}`")[2].partition("\n#")[0]
        documented = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| `[^|]*", section, re.MULTILINE)))
        assert sorted(documented) == [
            x for (x,) in query(agenc.home, "SELECT name FROM pragma_table_info(?) ORDER BY 1", table)
        ]


def test_a_fork_counts_only_its_own_calls_and_rm_leaves_nothing(agenc):
    agenc.run([sh("true"), sh("echo zanzibar"), DONE], "--completion-gate", "never")
    parent, model = agenc.log().session, agenc.serve([DONE])
    agenc("fork", "last", "--at", 2, "--into", "fork", BYPASS, *agenc.flags(model), "-p")

    assert query(agenc.home, "SELECT session = ?, request FROM model_calls ORDER BY 1, 2", parent) == [
        (0, 2),
        *((1, request) for request in (1, 2, 3)),
    ]
    assert_all_agree(agenc)

    query(agenc.home, "DROP TABLE turns")
    assert agenc("rm", parent).code == agenc("verify").code == 0
    assert {table: len(rows) for table, rows in everything(agenc.home).items()} == dict(
        zip(TABLES, (1, 1, 0), strict=True)
    )
    # Another process reads the file: closing it here would drop this process's SQLite locks.
    assert subprocess.run(["grep", "-rq", "zanzibar", agenc.home]).returncode == 1


def test_a_rewound_conversation_counts_each_reply_once(agenc):
    with Conversation(agenc, [DONE] * 4) as conversation:
        conversation.say("First.")
        conversation.say("Second.")
        parent = conversation.session.id
        go(conversation, back(conversation, 1))
        conversation.say("Instead.")
        go(conversation, undo(conversation))
        conversation.say("Third.")

        sql = "SELECT session = ?, turn, prompt, model_calls FROM turns ORDER BY time"
        expected = [(1, 1, "First.", 1), (1, 2, "Second.", 1), (0, 1, "Instead.", 1), (1, 3, "Third.", 1)]
        assert query(agenc.home, sql, parent) == expected
    assert_all_agree(agenc)


def test_a_killed_run_gets_its_rows_from_ls_not_from_another_run_and_they_are_replaced_when_it_is_resumed(agenc):
    model = agenc.serve([sh("touch began; exec sleep 60")])
    process = agenc.start("-p", BYPASS, *agenc.flags(model), "Wait.")
    wait_until((agenc.work / "began").exists)
    killed = agenc.log().session
    process.kill()
    process.wait()
    sql = "SELECT t.status, c.status, c.seconds FROM tool_calls c JOIN turns t USING (session, turn)"

    agenc.run([DONE])
    assert query(agenc.home, sql) == []
    agenc("ls")
    assert query(agenc.home, sql) == [("unfinished", "unanswered", None)]

    agenc.run([DONE], "-r", killed)
    assert query(agenc.home, sql) == [("crashed", "unknown", None)]
    assert_all_agree(agenc)


def test_a_recording_has_a_row_for_each_request(agenc):
    record(agenc, [RATE_LIMIT, Reply(shell="true"), DONE], sdk_agent("chat"))

    assert query(agenc.home, "SELECT request, status, http_status FROM model_calls") == [
        (1, "rate_limit", 429),
        (2, "ok", 200),
        (3, "ok", 200),
    ]
    assert query(agenc.home, "SELECT status, exit_code, tool_calls FROM turns") == [("completed", 0, 1)]
    assert_all_agree(agenc)


def test_other_agents_logs_agree_with_the_listing(agenc):
    folder = CHECKOUT / "tests" / "importers" / "agent_logs"
    agenc("import", *(folder / name for name in ("claude", "codex", "pi", "mini")))

    assert len(assert_all_agree(agenc, itemised=False)) == 8
    assert query(
        agenc.home,
        "SELECT DISTINCT agent FROM turns JOIN model_calls USING (session) WHERE subagent NOTNULL ORDER BY 1",
    ) == [
        ("claude-code",),
        ("codex",),
    ]


def test_a_stated_total_goes_to_the_turns_and_an_estimate_follows_the_config(agenc):
    first, second = (trials.reply() | {"metrics": {"prompt_tokens": tokens}} for tokens in (100, 300))
    steps = [trials.user(), first, trials.user("More \ud800\0."), second]
    stated = trials.trajectory(*steps, final_metrics={"total_prompt_tokens": 1_000, "total_cost_usd": 2.0})
    agenc("import", trials.save(agenc.folder / "stated.json", stated))

    assert query(agenc.home, "SELECT input_tokens FROM turns") == [(100,), (900,)]
    assert query(
        agenc.home, "SELECT sum(input_tokens), round(sum(cost_usd), 6), min(cost_estimated) FROM model_calls"
    ) == [(400, 2.0, 1)]

    agenc("import", trials.save(agenc.folder / "unpriced.json", trials.trajectory(*steps)))
    listed = agenc("ls", "--json").result[0]
    assert listed["cost_usd"] is None
    agenc.configure(f'[prices."{listed["model"]}"]\ninput = 1000\noutput = 0\n')
    listed = agenc("ls", "--json").result[0]
    assert listed["cost_usd"] == 0.4
    assert_agrees(agenc.home, listed)


def test_a_store_of_release_0_1_0_gets_whole_tables_and_that_release_can_still_use_it(agenc):
    agenc.replays = False
    with restore(agenc.home, FIXTURES.parent / "formats" / "1"):
        agenc("ls")
    first, *_ = listed = assert_all_agree(agenc)
    assert len(listed) == 3 and query(agenc.home, "PRAGMA user_version") == [(1,)]

    added = logs.stored(agenc.home).session  # like that release, this writes events and no rows
    query(agenc.home, "DELETE FROM sessions WHERE id = ?", first["id"])  # as its `agenc rm` does
    agenc("ls")

    sessions = {row[0] for rows in everything(agenc.home).values() for row in rows}
    assert added in sessions and first["id"] not in sessions


@pytest.mark.parametrize(
    "sql", ["UPDATE model_calls SET input_tokens = 7", "DELETE FROM turns", "UPDATE turns SET session = 'gone'"]
)
def test_verify_finds_rows_that_were_changed_and_rebuild_restores_them(agenc, sql):
    agenc.replays = False
    logs.stored(agenc.home)
    assert agenc("verify").code == 0
    right = everything(agenc.home)
    query(agenc.home, sql)

    ran = agenc("verify")

    assert ran.code == 1 and "agenc verify --rebuild" in ran.out
    assert agenc("verify", "--rebuild").code == 0 and everything(agenc.home) == right


def test_rows_are_still_written_after_the_user_adds_a_column(store):
    sim = Simulation(store, lambda request: DONE)
    sim.turn("First.")
    own_rows.update(store, sim.session)
    query(store.home, "ALTER TABLE turns ADD COLUMN label TEXT")
    query(store.home, "UPDATE turns SET label = 'good'")

    sim.turn("Second.")
    own_rows.update(store, sim.session)

    assert query(store.home, "SELECT turn, label FROM turns") == [(1, "good"), (2, None)]


def test_a_table_of_the_users_own_with_the_same_name_stays_and_stops_no_run(agenc):
    agenc.replays = False
    logs.stored(agenc.home)
    query(agenc.home, "CREATE TABLE turns AS SELECT 'mine' AS session")

    assert agenc.run([DONE]).code == agenc("rm", "last").code == 0

    assert "of yours called turns" in agenc("verify").err and agenc("verify", "--rebuild").code == 1
    assert query(agenc.home, "SELECT * FROM turns") == [("mine",)]
