"""The store under real runs: many at once, a disk that fills, a long history."""

import json
import sys
import threading

from agenc_es.events.codec import blob_digests
from agenc_es.events.types import ToolCalled
from agenc_es.store.store import Store
from tests.rig import logs
from tests.rig.agenc import BYPASS, DONE, call, sh, wait_until
from tests.rig.model import Reply

LIMIT_FILES = (
    "import os, resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000)); "
    "os.execv(sys.argv[1], sys.argv[1:])"
)


def test_sixteen_runs_share_a_store_that_did_not_exist(agenc):
    def echo(request):
        task = next(item.text for item in request.items if item.kind == "user")
        return Reply(request.tool_results[0].split("\n")[0]) if request.tool_results else sh(f"echo {task}")

    flags = ["-p", BYPASS, "--output-format", "json", *agenc.flags(agenc.serve(echo))]
    runs = {f"task-{number}": agenc.start(*flags, f"task-{number}") for number in range(16)}

    for task, process in runs.items():
        out, err = process.communicate(timeout=170)
        result = json.loads(out)
        assert (process.returncode, result["finalMessage"]) == (0, task), err
        assert [json.loads(each.arguments) for each in agenc.events(ToolCalled, result["sessionId"])] == [
            {"cmd": f"echo {task}"}
        ]
    assert agenc("verify").out == "ok: 16 sessions verified\n"


def test_connections_that_create_the_store_at_the_same_instant_all_get_it(tmp_path):
    def join(home, barrier):
        barrier.wait()
        logs.stored(home)

    for attempt in range(4):
        home, barrier = tmp_path / str(attempt), threading.Barrier(16)
        threads = [threading.Thread(target=join, args=(home, barrier)) for _ in range(16)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

        with Store(home) as store:
            assert (store.count(), store.integrity_problems()) == (16, [])


def test_a_second_writer_is_refused_while_readers_and_the_first_go_on(agenc):
    model = agenc.serve([sh("touch started; until [ -e go ]; do sleep 0.05; done", yield_time_ms=30_000), DONE])
    first = agenc.start("-p", BYPASS, "--completion-gate", "never", *agenc.flags(model), "Wait.")
    wait_until((agenc.work / "started").exists, 120)

    refused = [agenc("-p", BYPASS, "-c", "Me too."), agenc("rm", "last")]
    listed = agenc("ls", "--json").result
    (agenc.work / "go").touch()

    for ran in refused:
        assert ran.code == 1 and "in use by another agenc" in ran.err
    assert [row["status"] for row in listed] == ["running"]
    assert (first.communicate(timeout=120)[0], first.returncode) == (b"Done.\n", 0)
    assert "Me too." not in model.requests[-1].text


def test_a_full_disk_ends_the_run_with_nothing_unrecorded_and_it_resumes(agenc):
    steps = [sh(f"echo {number} >> ran.txt") for number in range(200)]
    model = agenc.serve(
        lambda request: DONE if "There is room now." in request.text else steps[len(request.tool_results)]
    )

    full = agenc.run(model, prefix=[sys.executable, "-c", LIMIT_FILES])

    assert (full.code, full.result["exitCode"]) == (1, 1)
    assert str(agenc.home / "events.db") in full.err and "free some space" in full.err
    assert f"`agenc -p -r {full.result['sessionId']}`" in full.err
    ran = (agenc.work / "ran.txt").read_text().split()
    assert 0 < len(ran) == len(agenc.events(ToolCalled)) < 200
    assert agenc("verify").code == 0

    resumed = agenc("-p", BYPASS, "-c", "--output-format", "json", "There is room now.")

    assert (resumed.code, resumed.result["sessionId"]) == (0, full.result["sessionId"])
    assert (agenc.work / "ran.txt").read_text().split() == ran


def test_the_store_grows_with_the_content_and_not_with_the_history(agenc):
    (agenc.work / "a.txt").write_text("".join(f"line {number}\n" for number in range(20)))
    ran = agenc.run([call("FileRead", file_path="a.txt")] * 200 + [DONE])

    log = agenc.log()
    sizes = [0]
    for row in log.rows:
        sizes += [0] * (row.type == "model_requested")
        sizes[-1] += len(row.data) + sum(len(log.read_blob(digest)) for digest in blob_digests(row.data))

    assert (ran.code, len(ran.model.requests)) == (0, 201)
    assert sum(sizes[151:201]) < 1.1 * sum(sizes[2:52])
    assert (agenc.home / "events.db").stat().st_size < sum(len(each.raw) for each in ran.model.requests) / 5
