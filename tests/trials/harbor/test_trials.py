"""Real Harbor trials. A job takes seconds to start, so each test puts several tasks in one."""

import re

import pytest

from tests.rig.agenc import DONE, KEY, free_port, sh
from tests.rig.files import write
from tests.rig.gateway import TOKEN, Gateway, Site
from tests.rig.model import Fault, MockModel, Reply
from tests.trials.harbor.jobs import SecureModel, by_task, write_steps, write_task

pytestmark = pytest.mark.timeout(900)  # any of them may have to build the bundle, or wait for the worker that does

SERVE = sh("while :; do touch /app/beat; sleep 0.1; done &", detach=True)
STILL_SERVES = "rm -f /app/beat; for _ in {1..30}; do [ -e /app/beat ] || sleep 0.1; done; [ -e /app/beat ]"
HANG = Reply(delay=3600)


def shown(model, task):
    return [request for request in model.requests if f"<{task}>" in request.text][-1].tool_results


def test_tasks_are_solved_over_https_in_an_image_with_no_python_and_no_certificates(harbor, kit):
    long = "'\"$(touch /app/expanded)` \\ é 😀\n" * 6000 + "The end."
    write_task(harbor.tasks / "service", check=STILL_SERVES)
    write_task(harbor.tasks / "long", check="[ ! -e /app/expanded ]", more=long, agent="")
    nameless = 'timeout_sec = 100\nuser = "54321"'
    write_task(harbor.tasks / "nameless", check='[ "$(cat id)" = 54321 ]', agent=nameless, setup="chmod 777 /app")
    write_task(harbor.tasks / "musl", setup="rm /bin/getconf && touch /lib/ld-musl-x86_64.so.1")
    write_steps(harbor.tasks / "steps", first="", second="timeout_sec = 70")
    scripts = {
        "steps": [DONE],
        "service": [SERVE, sh("echo rate_limit.py: Not logged in"), DONE],
        "long": [DONE],
        "nameless": [sh("ls -A; env"), sh("[ -t 0 ] && : < /dev/tty && id -u > id", tty=True), DONE],
    }

    with SecureModel(by_task(scripts), kit.certificate, kit.key) as model:
        options = ["--ak", f"base_url={model.url}/v1", "--ak", "reasoning_effort=high", "--ak", "with_files=true"]
        trials = harbor.run(*options, "--agent-timeout-multiplier", "2")

    assert [trials[name].outcome for name in scripts] == [(1, None)] * 4
    assert "built on musl" in trials["musl"].complaint
    assert any(long in request.text for request in model.requests)
    assert {request.body["reasoning_effort"] for request in model.requests} == {"high"}
    assert harbor.files_with(KEY) == []

    seen = re.sub(r"AGENC_COMMAND_LOG=.*", "", shown(model, "nameless")[0])  # which every command of agenc has
    assert "PATH=/usr/local/sbin:" in seen
    assert not re.search(r"installed-agent|agenc|SSL_|LD_|LC_CTYPE|API_KEY|PYTHON(HOME|PATH)", seen, re.IGNORECASE)

    trial = trials["nameless"]
    launched, usage = trial.read("agent/launch.json"), trial.ending["tokenUsage"]
    assert (launched["timeout_sec"], launched["deadline_sec"]) == (200, 198)
    assert "--deadline" not in trials["long"].read("agent/launch.json")["argv"]
    steps = [trials["steps"].read(f"steps/{name}/agent/launch.json") for name in ("first", "second")]
    assert [step["timeout_sec"] for step in steps] == [300, 140]
    counted = trial.read("result.json")["agent_result"]
    assert counted["n_input_tokens"] == usage["inputTokens"] > 0
    assert counted["n_output_tokens"] == usage["outputTokens"] > 0
    assert counted["cost_usd"] == usage["costUsd"] > 0
    assert not list(harbor.jobs.rglob("events.db*"))
    assert "workspace_captured" in (trial.folder / "agent/transcript.jsonl").read_text()


def test_each_ending_raises_the_error_that_has_it_graded_or_retried(harbor, kit):
    scripts = {
        "deadline": [HANG],
        "limited": [Reply(fault=Fault("http", 429))],
        "refused-key": [Reply(fault=Fault("http", 401))],
        "killed": [sh("touch /app/work"), sh("kill -KILL $(cat /installed-agent/runs/0/pid)")],
        "denied": [sh("touch /app/work"), sh("rm -r /app/.git"), DONE],
        "ablated": [SERVE, DONE],
    }
    write_task(harbor.tasks / "deadline", agent="timeout_sec = 20")
    write_task(harbor.tasks / "ablated", check=STILL_SERVES)
    for name in ("limited", "refused-key", "killed", "denied"):
        write_task(harbor.tasks / name, check="[ -e /app/work ]", setup="mkdir .git")
    options = [f"bundle={kit.bundle}", "extra_args=--max-retries 1", "deadline_margin_sec=10", "ablate=detach"]

    with MockModel(by_task(scripts)) as model:
        trials = harbor.run(*(f"--ak={each}" for each in (*options, f"base_url={model.url}/v1")))

    assert {name: trial.outcome for name, trial in trials.items()} == {
        "deadline": (1, None),
        "limited": (0, "ApiRateLimitError"),
        "refused-key": (None, "AgentAuthenticationError"),
        "killed": (1, "NonZeroAgentExitCodeError"),
        "denied": (1, None),
        "ablated": (0, None),
    }
    assert trials["deadline"].ending["stopReason"] == "deadline_reached"
    assert trials["denied"].ending["exitCode"] == 2
    assert len(list(harbor.jobs.rglob("transcript.jsonl"))) == len(scripts)
    assert "touch /app/work" in (trials["killed"].folder / "agent/trajectory.json").read_text()


def test_the_hosts_headers_are_sent_no_secret_lands_in_the_job_and_capture_can_be_turned_off(harbor, kit, tmp_path):
    secret, token = "made-up-password-0123456789", "made-up-header-0123456789"
    write_task(harbor.tasks / "prints")
    script = [sh(f'echo "$DB_PASSWORD"; env; grep -ao "{KEY[:9]}[a-z0-9-]*" /proc/[0-9]*/environ'), DONE]

    with MockModel(by_task({"prints": script})) as model:
        options = ["--ak", f"bundle={kit.bundle}", "--base-url", f"{model.url}/v1", "--ek", "auto_mounting=true"]
        config = f'[headers."{model.url}"]\nX-Team = "it\'s ours"\nX-Pass = "Bearer ${{PASS}}"\n'
        write(tmp_path / "home", {"config.toml": config + '[headers."http://127.0.0.1:1"]\nX-Other = "no"'})
        env = {"AGENC_HOME": str(tmp_path / "home"), "PASS": token}
        trial = harbor.run(*options, "--ak", "capture=false", "--ae", f"DB_PASSWORD={secret}", env=env)["prints"]

    sent = {name.lower(): value for name, value in model.requests[0].headers.items()}
    assert (sent["x-team"], sent["x-pass"]) == ("it's ours", f"Bearer {token}") and "x-other" not in sent
    assert "AGENC_HEADER" not in shown(model, "prints")[0] and harbor.files_with(token) == []

    assert secret in shown(model, "prints")[0] and "[key withheld]" in shown(model, "prints")[0]
    assert "workspace_captured" not in (trial.folder / "agent/transcript.jsonl").read_text()
    assert harbor.files_with(KEY) == harbor.files_with(secret) == []


def test_at_harbors_own_timeout_the_agent_is_stopped_and_its_run_kept(harbor, kit):
    write_task(harbor.tasks / "slow", agent="timeout_sec = 15", check="! kill -0 $(cat /installed-agent/runs/0/pid)")

    with MockModel(by_task({"slow": [HANG]})) as model:
        options = [f"bundle={kit.bundle}", f"base_url={model.url}/v1", "cli_deadline=false"]
        trial = harbor.run(*(f"--ak={each}" for each in options), "--ae", "A_TOKEN=slow")["slow"]

    assert trial.outcome == (1, "AgentTimeoutError")
    assert trial.ending["stopReason"] == "interrupted"
    assert (trial.folder / "agent/transcript.jsonl.gz").exists()  # out of reach of Harbor, which redacts "slow"


@pytest.mark.parametrize(
    ("flags", "env", "cause"),
    [
        (
            ["--ak", "ablate=nothing", "--ak", "extra_args=--output-format=text"],
            {},
            "'detach'(?s:.*)set by the adapter",
        ),
        (["--ak", "version=0.0.1"], {}, "Install 0.0.1"),
        (["--ak", "with_files=true", "--ak", "capture=false"], {}, "Leave out capture=false"),
        ([], {"DEEPSEEK_API_KEY": ""}, "Set DEEPSEEK_API_KEY"),
    ],
)
def test_a_job_that_cannot_work_is_refused_before_any_trial(harbor, flags, env, cause):
    write_task(harbor.tasks / "any")

    done = harbor("--ak", f"base_url=http://127.0.0.1:{free_port()}", *flags, env=env)

    assert done.returncode and re.search(cause, done.stdout + done.stderr), done.stdout + done.stderr
    assert not list(harbor.jobs.rglob("trial.log"))


def test_through_a_gateway_the_task_has_only_the_token_and_its_https_is_filtered(harbor, kit, tmp_path):
    write_task(harbor.tasks / "fetches")
    with Site(tls=tmp_path) as site:
        fetch = f"curl -sS --noproxy '' -w '<%{{http_code}}>' {site.url}"  # loopback would otherwise go direct
        script = by_task({"fetches": [sh(f"{fetch}/page; {fetch}/answers; env"), DONE]})
        with MockModel(script) as model:
            flags = [
                "--provider",
                "deepseek",
                "--base-url",
                model.url,
                "--allow-private",
                "--deny",
                "localhost/answers",
            ]
            with Gateway(tmp_path, *flags, DEEPSEEK_API_KEY=KEY, SSL_CERT_FILE=str(site.certificate)) as gateway:
                options = ["--ak", f"bundle={kit.bundle}", "--ak", f"gateway={gateway.url}"]
                env = {"AGENC_GATEWAY_TOKEN": TOKEN, "DEEPSEEK_API_KEY": "made-up-key-that-stays-on-the-host"}
                trial = harbor.run(*options, env=env)["fetches"]

    seen = shown(model, "fetches")[0]
    assert trial.outcome == (1, None)
    assert "fine<200>" in seen and "<403>" in seen and "stays-on-the-host" not in seen
    assert [call["trial"] for call in gateway.calls if call["kind"] == "proxy"] == [trial.folder.name] * 2
    assert [request.path for request in site.seen] == ["/page"]
    assert {request.headers["authorization"] for request in model.requests} == {f"Bearer {KEY}"}
    assert harbor.files_with(TOKEN) == []
