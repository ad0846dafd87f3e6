"""The SDKs' own variables come from the run's environment, and never from the calling program's."""

import pytest

import agenc_es
from tests.rig.agenc import DONE, KEY


def variables(owner, *more):
    custom = "\n".join([f"X-Token: token-of-{owner}", f"X-{owner}: of-{owner}", *more])
    return {"OPENAI_ORG_ID": f"of-{owner}", "OPENAI_CUSTOM_HEADERS": custom, "ANTHROPIC_CUSTOM_HEADERS": custom}


@pytest.mark.parametrize(("provider", "sent"), [("openai", 3), ("anthropic", 2), ("openai-compatible", 0)])
def test_only_the_headers_of_env_are_sent(agenc, monkeypatch, provider, sent):
    inherited = variables("program", "authorization: Bearer of-program", "x-api-key: of-program")
    for name, value in (inherited | {"OPENAI_PROJECT_ID": "of-program"}).items():
        monkeypatch.setenv(name, value)
    agenc.flags(model := agenc.serve([DONE]), provider)
    where = {"provider": provider, "model": "scripted", "base_url": f"{model.url}/v1", "cwd": agenc.work}

    agenc_es.run("Go.", env=agenc.env | variables("run"), dangerously_bypass_approvals_and_sandbox=True, **where)

    headers = str(model.requests[0].headers)
    assert "of-program" not in headers and headers.count("of-run") == sent and KEY in headers
