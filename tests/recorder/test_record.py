import gzip
import json
import os
import shlex
import signal
import sqlite3
import ssl
import subprocess
import sys
import zlib
from contextlib import closing

import pexpect
import pytest

from agenc_es.events import types as e
from agenc_es.projections import snapshots
from agenc_es.projections.exchanges import exchanges
from agenc_es.recorder.server import Request
from agenc_es.recorder.upstreams import Upstreams
from agenc_es.store import transcript
from tests.rig.agenc import BYPASS, DONE, KEY, free_port, wait_until
from tests.rig.model import Fault, Reply
from tests.rig.proxy import Proxy
from tests.rig.recording import plain_agent, record, sdk_agent, variables

ONE_CALL = plain_agent("ask('hi').read()")


def recorded(agenc):
    return list(exchanges(agenc.log().records))


def everything_stored(agenc):
    with closing(sqlite3.connect(agenc.home / "events.db")) as db:
        blobs = [zlib.decompress(packed) for (packed,) in db.execute("SELECT zlib FROM blobs")]
    return b"\n".join([*blobs, *(path.read_bytes() for path in agenc.home.rglob("*") if path.is_file())])


@pytest.mark.parametrize("wire", ["chat", "responses", "messages"])
def test_an_agent_on_each_sdk_is_recorded_exactly(agenc, wire):
    (agenc.work / "old.txt").write_text("old")

    ran = record(agenc, [Reply(shell="echo new > new.txt; cat old.txt"), DONE], sdk_agent(wire))

    assert (ran.code, ran.out) == (0, "Done.\n"), ran.err
    assert ran.err == f"agenc: Recorded 2 requests as session {agenc.log().session}.\n"
    assert [each.body for each in recorded(agenc)] == [request.raw for request in ran.model.requests]
    assert [each.response.exchange.ended for each in recorded(agenc)] == ["closed"] * 2
    assert KEY in str(ran.model.requests[0].headers) and KEY.encode() not in everything_stored(agenc)
    assert set(snapshots.first(agenc.log().records).files) == {"old.txt"}
    assert snapshots.latest(agenc.log().records).files["new.txt"].content.read() == b"new\n"
    assert agenc("show", "last", "--request", 2).out.encode() == ran.model.requests[1].raw


def test_compressed_bodies_pass_unchanged_and_are_stored_decoded(agenc):
    packed = gzip.compress(b'{"answer": 1}')
    code = """
import gzip
reply = ask("hi", headers={"Accept-Encoding": "gzip, made-up;q=0.5", "X-Own": "kept"})
print(reply.status, reply.getheader("X-Theirs"), reply.read().hex())
send("/openai/v1/files", gzip.compress(b"upload"), {"Content-Encoding": "gzip"}).read()
send("/openai/v1/files", b"unreadable", {"Content-Encoding": "made-up"}).read()
print(json.load(send("/v1/models?limit=1", method="GET"))["data"][0]["id"])
print(send("/openai/v1/responses", None, {"Upgrade": "websocket", "Connection": "upgrade"}, "GET").status)
"""
    reply = Reply(raw=packed, status=201, headers={"Content-Encoding": "gzip", "X-Theirs": "kept"})

    ran = record(agenc, lambda _: reply, plain_agent(code))

    assert ran.out.split() == ["201", "kept", packed.hex(), "mock", "426"], ran.err
    assert ran.model.requests[0].headers.items() >= {("x-own", "kept"), ("accept-encoding", "gzip")}
    first, upload, unreadable, models = recorded(agenc)
    assert (first.response_body, upload.body, unreadable.body) == (b'{"answer": 1}', b"upload", b"")
    assert (models.request.method, models.request.path) == ("GET", "/v1/models?limit=1")
    assert "'made-up' could not be decoded" in ran.err


def test_streams_flow_side_by_side_and_each_fault_reaches_the_agent(agenc):
    faults = {"stall": Fault("stall"), "drop": Fault("drop"), "limit": Fault("http", 429, retry_after=7), "ok": None}
    code = """
stalled = ask("stall", stream=True)
print(stalled.readline()[:5])
try:
    ask("drop", stream=True).read()
except http.client.IncompleteRead:
    print("cut")
print(ask("limit").getheader("Retry-After"))
print(ask("ok", stream=True).read()[-8:])
"""

    ran = record(agenc, lambda request: Reply("Some words.", fault=faults[request.text]), plain_agent(code))

    assert ran.out.splitlines() == ["b'data:'", "cut", "7", r"b'[DONE]\n\n'"], ran.err
    found = [each.response.exchange for each in recorded(agenc)]
    assert [(x.status, x.ended) for x in found] == [
        (200, "cancelled"),
        (200, "broken"),
        (429, "closed"),
        (200, "closed"),
    ]
    assert ("retry-after", "7") in found[2].headers and all(x.body for x in found)


def test_an_upstream_that_is_down_is_a_connection_error_and_is_named(agenc):
    upstream = f"http://127.0.0.1:{free_port()}"

    ran = agenc("record", "--upstream", upstream, "--", *plain_agent("try: ask('hi')\nexcept OSError: sys.exit(9)"))

    assert ran.code == 9 and f"Could not reach {upstream}" in ran.err
    assert (recorded(agenc)[0].response.exchange.status, recorded(agenc)[0].response.exchange.ended) == (0, "broken")


def test_no_key_is_stored_wherever_the_agent_puts_it(agenc):
    keys = {name: f"{name}-made-up-0123456789" for name in ("header", "query", "body", "flag", "dotenv")}
    (agenc.work / "keys.json").write_text(json.dumps({"mine": keys["header"]}))
    (agenc.work / ".env").write_text(f"OTHER_API_KEY={keys['dotenv']}\n")
    code = f"""
keys = {keys}
send("/v1/models", method="GET").read()
path = "/v1/chat/completions?key=" + keys["query"] + "&api_key=tin" + "y1"
headers = {{"Authorization": "Bearer " + keys["header"]}}
ask(" ".join(keys.values()), path, headers, api_key=keys["body"], stream=True).read()
"""

    ran = record(
        agenc,
        lambda request: Reply(f"<{request.text}>"),
        [*plain_agent(code), "--api-key", keys["flag"]],
    )

    assert ran.model.requests[0].text == " ".join(keys.values()) and ran.model.requests[0].path.endswith("=tiny1")
    assert [key for key in (*keys.values(), "tiny1") if key.encode() in everything_stored(agenc)] == []
    events = [json.loads(line[6:]) for line in recorded(agenc)[1].response_body.split(b"\n") if b"{" in line]
    said = "".join(choice["delta"].get("content") or "" for event in events for choice in event["choices"])
    assert said == f"<{' '.join(['[key withheld]'] * 5)}>"
    assert [entry.kind for entry in snapshots.first(agenc.log().records).files.values()] == ["skipped"] * 2


def test_a_key_that_is_short_or_used_late_or_meant_for_a_tool_is_not_stored(agenc):
    keys = {name: f"{name}-made-up-0123456789" for name in ("late", "mcp", "form", "gateway", "upper", "old")}
    (agenc.work / "late.txt").write_text(keys["late"])
    (agenc.work / ".env").write_text(f"# export OLD_API_KEY='{keys['old']}'\n")
    code = """
keys = json.load(sys.stdin)
tools = [{"type": "mcp", "authorization": keys["mcp"]}]
ask(keys["gateway"] + keys["old"], headers={"cf-aig-authorization": "Bearer " + keys["gateway"]}, tools=tools).read()
ask("hi", API_KEY=keys["upper"]).read()
send("/v1/token", b"grant_type=refresh&refresh_token=" + keys["form"].encode()).read()
"""
    command = [*plain_agent(code), "--api-key", "sk-1234", "--token=abc-567", "cd x; MY_API_KEY='abc-890' agent"]

    ran = record(agenc, [DONE], command, task=json.dumps(keys), env={"MY_LLM_API_KEY": keys["late"]})

    assert len(recorded(agenc)) == 3, ran.err
    stored = everything_stored(agenc)
    assert [key for key in (*keys.values(), "sk-1234", "abc-567", "abc-890") if key.encode() in stored] == []


def test_a_task_that_quotes_code_is_not_taken_for_a_key(agenc):
    task = "Use sorted(rows, key=operator.itemgetter(1)) here"
    (agenc.work / "a.py").write_text(task)
    command = [*plain_agent("ask(sys.argv[-1]).read()"), "caf\udce9", "--no-auth", task]

    ran = record(agenc, [DONE], command)

    assert recorded(agenc)[0].body == ran.model.requests[0].raw
    assert agenc.events(e.AgentStarted)[0].command == tuple(command)
    assert snapshots.first(agenc.log().records).files["a.py"].kind == "file"


def test_a_request_meant_for_another_provider_is_not_sent_to_the_default(agenc):
    (agenc.work / ".env").write_text('export ANTHROPIC_BASE_URL="http://127.0.0.1:1"\n# OPENAI_BASE_URL=http://a\n')
    code = """
print(send("/anthropic/v1/messages", {}).status)
print(ask("hi", "/v1/chat/completions", {"Authorization": "Bearer " + os.environ["OPENROUTER_API_KEY"]}).status)
"""
    unset = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY"), "")
    closed = f"http://127.0.0.1:{free_port()}"  # so that nothing leaves the machine if the check fails
    env = unset | {"OPENROUTER_API_KEY": KEY, "https_proxy": closed, "no_proxy": ""}

    ran = agenc("record", "--", *plain_agent(code), env=env)

    assert ran.out.split() == ["400", "400"], ran.err
    assert ".env sets ANTHROPIC_BASE_URL" in ran.err and "its key is OPENROUTER_API_KEY" in ran.err
    request = Request("POST", "/v1/responses", (("Authorization", f"Bearer {KEY}"),), b"")
    for allowed in (
        Upstreams({"OPENROUTER_API_KEY": KEY}, "http://a", {"OPENAI_BASE_URL": "http://b"}),
        Upstreams({"OPENROUTER_API_KEY": KEY, "OPENAI_BASE_URL": "http://a"}, None),
        Upstreams({"OPENAI_API_KEY": KEY}, None, {"OPENAI_BASE_URL": "https://api.openai.com/v1"}),
    ):
        assert allowed.refusal(request) == ""


def test_whole_replies_come_from_an_https_upstream_behind_a_proxy_if_it_is_trusted(agenc):
    certificate, key = agenc.folder / "certificate", agenc.folder / "key"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=model.test"
    options = ["-addext", "subjectAltName=DNS:model.test", "-out", certificate, "-keyout", key]
    subprocess.run(["openssl", *request.split(), *options], check=True, capture_output=True)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    model = agenc.serve(lambda _: DONE)
    upstream = "--upstream", model.url.replace("http://127.0.0.1", "https://model.test")
    code = """
for path in "chat/completions", "responses", "messages":
    print(ask("hi", f"/v1/{path}", input="hi", max_tokens=9).read().hex())
"""
    with Proxy(context) as proxy:
        env = {"HTTPS_PROXY": f"http://me:hunter2@{proxy.address}"}
        refused = record(agenc, model, plain_agent("try: ask(0)\nexcept OSError: pass"), *upstream, env=env)
        assert "To trust your company's authority" in refused.err and not model.requests

        ran = record(agenc, model, plain_agent(code), *upstream, env=env | {"SSL_CERT_FILE": str(certificate)})

    bodies = [each.response_body for each in recorded(agenc)]
    assert [body.hex() for body in bodies] == ran.out.split() and len(bodies) == 3, ran.err
    assert all(json.loads(body) and b"Done." in body for body in bodies)
    assert set(proxy.seen) == {("connect", "model.test", "me:hunter2")}
    assert b"hunter2" not in everything_stored(agenc) + refused.err.encode()


def test_zstd_passes_unchanged_both_ways_and_is_searched_for_keys(agenc):
    zstd = pytest.importorskip("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    packed = zstd.compress(json.dumps({"echo": KEY}).encode())
    code = """
headers = {"Content-Encoding": "zstd", "Accept-Encoding": "zstd"}
send("/v1/chat/completions", bytes.fromhex(input()), headers).read()
print(ask("hi").read().hex())
"""
    reply = Reply(raw=packed, headers={"Content-Encoding": "zstd"})

    ran = record(agenc, lambda _: reply, plain_agent(code), task=packed.hex())

    assert (ran.model.requests[0].raw, ran.out.strip()) == (packed, packed.hex())
    assert recorded(agenc)[0].body == recorded(agenc)[1].response_body == b'{"echo": "[key withheld]"}'


def test_more_than_a_hundred_streams_are_open_at_once(agenc):
    code = "print(len([ask('hi', stream=True) for _ in range(101)]))"

    assert record(agenc, lambda _: Reply("Some words.", fault=Fault("stall")), plain_agent(code)).out == "101\n"


def test_a_check_of_the_connection_is_not_a_model_call(agenc):
    ran = record(agenc, [DONE], plain_agent("print(send('/v1/models', method='GET').status)"))

    assert ran.out == "200\n" and "No model call came through" in ran.err and "--upstream" in ran.err
    assert agenc("ls", "--json").out == "[]\n"


def test_a_full_disk_is_named_without_advice_to_resume(agenc):
    limit = "import os, resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (2**18,) * 2); "
    prefix = [sys.executable, "-c", limit + "os.execvp(sys.argv[1], sys.argv[1:])"]

    ran = record(agenc, [DONE], plain_agent("print(ask(os.urandom(2**19).hex()).status)"), prefix=prefix)

    assert (ran.code, ran.out) == (0, "200\n")
    assert "The disk may be full" in ran.err and "agenc -p" not in ran.err


def test_gits_head_is_recorded_at_the_start_and_when_it_moves(agenc):
    subprocess.run(["git", "init", "-q", agenc.work], check=True, env=agenc.env)
    (agenc.work / ".git/HEAD").write_text("a" * 40 + "\n")

    record(agenc, [DONE], plain_agent("open('.git/HEAD', 'w').write('b' * 40 + '\\n'); ask('hi').read()"))

    assert [each.head.commit for each in agenc.events(e.WorkspaceCaptured) if each.head] == ["a" * 40, "b" * 40]


def test_capture_obeys_the_config(agenc):
    for name in ("open.txt", "private.txt"):
        (agenc.work / name).write_text(name)
    agenc.home.mkdir()
    (config := agenc.home / "config.toml").write_text('permissions.deny = ["FileRead(private.txt)"]')
    record(agenc, [DONE], ONE_CALL)
    files = snapshots.first(agenc.log().records).files
    assert {path: entry.kind for path, entry in files.items()} == {"open.txt": "file", "private.txt": "skipped"}

    config.write_text("capture_workspace = false")
    record(agenc, [DONE], ONE_CALL)
    assert agenc.events(e.WorkspaceCaptured) == []


def test_an_export_is_masked_and_imports_whole(agenc):
    token = "ghp_" + "aB3" * 12
    code = "for n in (1, 2): ask('x' * 300 + open('t').read() + str(n), stream=True).read()"
    (agenc.work / "t").write_text(f" {token} ")
    record(agenc, lambda request: Reply(request.text), plain_agent(code))
    original = agenc.log().session

    log = transcript.read(path := agenc.export("--with-files")).log

    assert log.records[0].event.original == original
    assert not any(token[4:].encode() in log.read_blob(digest) for digest, _ in log.blobs())
    assert [b"ghp*masked1" in each.body for each in exchanges(log.records)] == [True, True]
    assert b"aB3" not in b"".join(each.response_body for each in exchanges(log.records)).replace(b'"id"', b"")
    assert agenc("import", path).code == 0
    assert agenc("verify").out == "ok: 2 sessions verified\n"


def test_a_recording_is_listed_but_cannot_be_continued(agenc):
    own = agenc.run([DONE]).result["sessionId"]
    record(agenc, [DONE], plain_agent("ask('hi').read(); sys.exit(3)"))

    assert not (agenc.home / "events.db-wal").exists()
    assert json.loads(agenc("ls", "--json").out)[0]["exit_code"] == 3
    for command in ("-p", "-r", "last", "Go."), ("fork", "last", "--at", 1, "--into", agenc.folder / "fork"):
        refused = agenc(*command)
        assert refused.code and "a recording of another agent" in refused.err
    assert agenc("-p", "-c", BYPASS, "--output-format", "json", "More.").result["sessionId"] == own


def test_with_no_call_nothing_is_stored_and_the_streams_are_the_commands(agenc):
    script = 'cat; echo "$1 $NO_PROXY" >&2; test "$1" = "$AGENC_RECORD_URL/v1" && exit 7'
    proxy = {"https_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": "example.test"}

    ran = agenc("record", "sh", "-c", script, "sh", "{url}/v1", stdin="typed", env=proxy)

    assert (ran.code, ran.out) == (7, "typed")
    assert "/v1 example.test,127.0.0.1\n" in ran.err and "No model call came through" in ran.err
    assert agenc("ls", "--json").out == "[]\n"


def test_bad_input_is_refused_before_the_command_runs(agenc):
    cases = [
        ((), 2, "Give the agent's command"),
        (("no-such-agent",), 127, "it was not found"),
        ((agenc.work,), 126, "Cannot run"),
        (("--upstream", "127.0.0.1:1", "true"), 2, "--upstream is not an http or https URL"),
        (("--upstream", "http://me:hunter2@127.0.0.1:1", "true"), 2, "the proxy holds no key"),
    ]
    for arguments, code, message in cases:
        ran = agenc("record", *arguments)
        assert ran.code == code and message in ran.err and "hunter2" not in ran.err


def test_a_fault_in_the_store_does_not_break_the_run(agenc):
    code = f"""
import sqlite3
ask("one").read()
db = sqlite3.connect({str(agenc.home / "events.db")!r}, timeout=30, isolation_level=None)
while not db.execute("SELECT count(*) FROM events").fetchone()[0]: pass
db.execute("CREATE TRIGGER full BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'no room'); END")
print(ask("two").status, ask("three").status)
"""
    ran = record(agenc, [DONE], plain_agent(code))
    assert (ran.code, ran.out) == (0, "200 200\n") and "The end of session" in ran.err and "no room" in ran.err

    (file := agenc.folder / "file").touch()
    ran = record(agenc, [DONE], plain_agent("print(ask('hi').status)"), env={"AGENC_HOME": str(file / "store")})
    assert (ran.code, ran.out) == (0, "200\n") and "This run was not recorded" in ran.err


def test_each_signal_reaches_the_command_once_and_its_death_is_agencs(agenc):
    code = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, wanted := [signal.SIGINT, signal.SIGUSR1])
ask("hi").read()
print("ready", flush=True)
while True:
    print(signal.Signals(signal.sigwait(wanted)).name, flush=True)
"""
    env = variables(agenc.serve([DONE]))
    process = agenc.start("record", "--", *plain_agent(code), env=env, start_new_session=True)
    assert process.stdout.readline() == b"ready\n"

    for send, number in (os.killpg, signal.SIGINT), (os.kill, signal.SIGUSR1), (os.kill, signal.SIGINT):
        send(process.pid, number)
        assert process.stdout.readline().decode().strip() == number.name
    process.terminate()

    assert (process.communicate()[0], process.returncode) == (b"", -signal.SIGTERM)
    assert agenc.events(e.AgentExited) == [e.AgentExited(exit_code=143, signal="SIGTERM")]


def test_in_a_shell_the_command_has_the_terminal_and_can_be_suspended(agenc):
    code = """
try:
    while True:
        print("got", input("type: ").upper(), ask("hi").status, flush=True)
except KeyboardInterrupt:
    sys.exit(5)
"""
    env = agenc.env | variables(agenc.serve([DONE])) | {"PS1": "ready$ ", "CODE": plain_agent(code)[-1]}
    with closing(pexpect.spawn("bash", ["--norc", "--noediting", "-i"], env=env, cwd=agenc.work)) as shell:
        for keys, shown in [
            (f'{shlex.join(agenc.program)} record -- {sys.executable} -c "$CODE"\n', "type: "),
            ("one\n", "got ONE 200\r\ntype: "),
            ("\x1a", "Stopped"),
            ("fg\ntwo\n", "got TWO 200\r\ntype: "),
            ("\x03", "Recorded 2 requests"),
            ("echo status $?\n", "status 5"),
        ]:
            shell.send(keys)
            shell.expect_exact(shown)


def test_the_command_does_not_outlive_a_killed_recorder(agenc):
    command = plain_agent("import signal; ask('hi').read(); print('ready', flush=True); signal.pause()")
    process = agenc.start("record", "--", *command, env=variables(agenc.serve([DONE])))
    assert process.stdout.readline() == b"ready\n"
    wait_until(lambda: "running" in agenc("ls").out)

    process.kill()

    assert process.communicate(timeout=30)[0] == b""
    assert "crashed" in agenc("ls").out


@pytest.mark.parametrize(
    ("environment", "given", "target", "expected"),
    [
        ({}, None, "/openai/v1/responses", "https://api.openai.com/v1/responses"),
        ({}, None, "/anthropic/v1/messages?beta=true", "https://api.anthropic.com/v1/messages?beta=true"),
        ({}, None, "/v1/messages", "https://api.anthropic.com/v1/messages"),
        ({}, None, "/chat/completions", "https://api.openai.com/v1/chat/completions"),
        ({"OPENAI_BASE_URL": "http://a"}, None, "/openai/v1/models", "http://a/models"),
        ({"OPENAI_API_BASE": "http://b/x/"}, None, "/openai/v1/models", "http://b/x/models"),
        ({"OPENAI_BASE_URL": "http://a", "OPENAI_API_BASE": "http://b"}, None, "/openai-base/v1/m", "http://b/m"),
        ({"ANTHROPIC_BASE_URL": "http://c/x"}, None, "/anthropic/v1/messages", "http://c/x/v1/messages"),
        ({"OPENAI_BASE_URL": "bad"}, "http://d", "/openai/v1/models", "http://d/v1/models"),
        ({}, "http://d/api/v1", "/v1/models", "http://d/api/v1/models"),
        ({}, "http://d/api/v1", "/anthropic/v1/messages", "http://d/api/v1/messages"),
        ({}, "http://d", "//elsewhere/x", "http://d//elsewhere/x"),
    ],
)
def test_where_a_request_is_sent(environment, given, target, expected):
    assert str(Upstreams(environment, given).url_for(Request("POST", target, (), b""))) == expected


def test_a_short_key_is_withheld_from_bodies_and_a_placeholder_is_left_in_them(agenc):
    keys = ["k7Qp2xVn", "corp-9f3a1", "aKqZpwLmRt"]
    placeholders = ["x", "dummy", "EMPTY", "anything", "lm-studio", "sk-1234", "token-abc123", "test-key-1", "20240101"]
    code = """
for key in json.load(sys.stdin):
    ask(f"I hold {key}.", headers={"Authorization": f"Bearer {key}"}, api_key=key).read()
"""

    ran = record(agenc, lambda _: DONE, plain_agent(code), task=json.dumps([*keys, *placeholders]))

    assert [key for key in keys if key.encode() in everything_stored(agenc)] == []
    assert [each.body for each in recorded(agenc)][3:] == [request.raw for request in ran.model.requests][3:]
    assert len(recorded(agenc)) == 12
