"""`agenc onboard`, and the keys that it saves. Every provider's address is a loopback port that the test holds."""

import json
import socket
import sys
import tomllib

import pexpect
import pytest

from agenc_es.config.saving import with_choice
from agenc_es.events.types import TurnStarted
from agenc_es.providers.presets import PRESETS
from tests.rig.agenc import BYPASS, DONE, KEY, sh
from tests.rig.model import Fault, Reply

OTHER_KEY = "another-made-up-key-0123456789"
CONFIG = """# Mine.
model_provider = "ollama"  # for now
base_url = "http://127.0.0.1:1/v1"  # old

[sandbox]
network = true
"""


@pytest.fixture(autouse=True)
def _nothing_answers(agenc):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        for preset in PRESETS.values():
            if preset.base_url:
                agenc.env[f"{preset.variable}_BASE_URL"] = f"http://127.0.0.1:{held.getsockname()[1]}/v1"
        yield


def serve(agenc, provider, script=lambda _: DONE):
    model = agenc.serve(script)
    agenc.env[f"{PRESETS[provider].variable}_BASE_URL"] = f"{model.url}/v1"
    return model


def put(agenc, name, content):
    agenc.home.mkdir(exist_ok=True)
    (agenc.home / name).write_text(content)


def files(agenc):
    return {path.name: path.read_text() for path in agenc.home.glob("*")}


@pytest.mark.parametrize("provider", ["deepseek", "anthropic", "openai"])
def test_a_key_that_works_is_saved_for_its_owner_alone(agenc, provider):
    model = serve(agenc, provider)
    put(agenc, "credentials.json", json.dumps({"grok": OTHER_KEY}))

    ran = agenc("onboard", stdin=f"{provider}\n{KEY}\n1\n")

    assert ran.code == 0 and KEY not in ran.out + ran.err
    assert [KEY in str(request.headers) for request in model.requests] == [True]
    assert files(agenc).keys() == {"config.toml", "credentials.json"}
    assert tomllib.loads(files(agenc)["config.toml"]) == {"model_provider": provider, "model": "mock"}
    assert json.loads(files(agenc)["credentials.json"]) == {"grok": OTHER_KEY, provider: KEY}
    assert (agenc.home / "credentials.json").stat().st_mode & 0o777 == 0o600


@pytest.mark.sandbox
def test_a_running_local_server_needs_only_enter(agenc):
    serve(agenc, "lmstudio")

    ran = agenc("onboard", stdin="\n\n")

    assert ran.code == 0 and "not running" in ran.out and "ok    sandbox" in ran.out
    assert files(agenc).keys() == {"config.toml"}
    run = agenc("-p", "Hello.")
    assert run.out == "Done.\n" and "ignored" not in run.err
    assert agenc.events(TurnStarted)[0].settings.origin == "lmstudio:mock"


def test_a_refusal_is_shown_in_the_providers_words_and_can_be_tried_again(agenc):
    refusal = Reply(fault=Fault("http", status=401, message=f"We do not know {OTHER_KEY}."))
    serve(agenc, "deepseek", lambda request: DONE if KEY in str(request.headers) else refusal)
    agenc.env |= {"DEEPSEEK_API_KEY": OTHER_KEY, "PATH": str(agenc.work)}

    ran = agenc("onboard", stdin=f"99\n\n\n\n\nnot a key\n{KEY}\nunlisted\n")

    assert "We do not know [key withheld]." in ran.out and "no key has" in ran.out
    assert "DEEPSEEK_API_KEY is set, and overrides" in ran.out and "FAIL  sandbox" in ran.out
    assert ran.code == 0 and json.loads(files(agenc)["credentials.json"]) == {"deepseek": KEY}
    assert tomllib.loads(files(agenc)["config.toml"])["model"] == "unlisted"


def test_a_compatible_server_is_asked_for_and_a_linked_config_stays_a_link(agenc):
    model = agenc.serve(lambda _: DONE)
    (real := agenc.user / "dotfile.toml").write_text(CONFIG)
    agenc.home.mkdir()
    (agenc.home / "config.toml").symlink_to(real)

    ran = agenc("onboard", stdin=f"\ncompat\n1\nnot an address\n{model.url}/v1\n\n\n")

    assert ran.code == 0 and "Nothing answers at" in ran.out and "must be a URL" in ran.out
    assert (agenc.home / "config.toml").is_symlink()
    assert tomllib.loads(real.read_text())["base_url"] == f"{model.url}/v1"


def test_a_terminal_does_not_echo_the_key_and_stopping_changes_nothing(agenc):
    serve(agenc, "deepseek")
    put(agenc, "config.toml", CONFIG)
    with pexpect.spawn(sys.executable, ["-m", "agenc_es", "onboard"], env=agenc.env, timeout=120) as terminal:
        terminal.expect("Provider")
        terminal.sendline("deepseek")
        terminal.expect("not shown")
        terminal.sendline(KEY)
        terminal.expect("Model")
        assert KEY.encode() not in terminal.before
        terminal.sendintr()
        terminal.expect("Nothing was changed")
        assert terminal.wait() == 130

    assert agenc("onboard", stdin=f"deepseek\n{KEY}\n").code == 130
    assert files(agenc) == {"config.toml": CONFIG}


@pytest.mark.parametrize("config", [CONFIG, CONFIG.replace('"http://127.0.0.1:1/v1"', '"""\nhttp://127.0.0.1:1/v1"""')])
def test_comments_and_settings_stay_but_another_providers_address_is_commented_out(config):
    edited, retired = with_choice(config, {"provider": "openai", "model": "m"})

    assert tomllib.loads(edited) == {"model_provider": "openai", "model": "m", "sandbox": {"network": True}}
    assert retired == ["base_url"]
    assert all(kept in edited for kept in ("# Mine.", "# for now", '# base_url = "http://127.0.0.1:1/v1"  # old'))


def test_a_saved_key_chooses_the_provider_and_is_withheld_and_the_environment_wins(agenc):
    model = serve(agenc, "openai", lambda request: DONE if request.tool_results else sh("cat note"))
    put(agenc, "credentials.json", json.dumps({"openai": KEY}))
    (agenc.work / "note").write_text(KEY)

    assert agenc("-p", BYPASS, "--completion-gate", "never", "Read it.").code == 0
    assert model.requests[-1].headers["authorization"] == f"Bearer {KEY}"

    put(agenc, "credentials.json", json.dumps({"deepseek": KEY, "openai": KEY}))
    assert agenc("-p", BYPASS, "--completion-gate", "never", "Read it.", env={"OPENAI_API_KEY": OTHER_KEY}).code == 0
    assert model.requests[-1].headers["authorization"] == f"Bearer {OTHER_KEY}"
    assert ["[key withheld]" in text for request in model.requests for text in request.tool_results] == [True, True]


@pytest.mark.parametrize("content", [f'{{"openai": "{KEY}"', f'["{KEY}"]', f'{{"{KEY}": 1}}'])
def test_a_broken_credentials_file_is_named_but_not_printed(agenc, content):
    put(agenc, "credentials.json", content)

    run, onboard = agenc("-p", "--output-format", "json", "Hello."), agenc("onboard")

    assert run.code == onboard.code == 2 and KEY not in run.out + run.err + onboard.out + onboard.err
    assert "credentials.json is not JSON" in run.result["finalMessage"] and "credentials.json" in onboard.err
    assert files(agenc) == {"credentials.json": content}
