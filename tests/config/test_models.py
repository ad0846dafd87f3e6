"""Which provider, model and address the layers add up to. Nothing here connects to anything."""

import pytest

from agenc_es.config import models
from agenc_es.config.keys import Keys
from agenc_es.providers.presets import PRESETS
from agenc_es.util.errors import AgencError

LOCAL, OTHER = "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"
ALL_KEYS = {f"{preset.variable}_API_KEY": "made-up" for preset in PRESETS.values()}
RECORDED = {"provider": "deepseek", "model": "deepseek-flash", "base_url": PRESETS["deepseek"].base_url}


def choose(*layers, environment=ALL_KEYS):
    chosen = models.choose(layers, environment, Keys(environment))
    return chosen["provider"], chosen["model"], chosen["base_url"]


@pytest.mark.parametrize("provider", [name for name, preset in PRESETS.items() if preset.default_model])
def test_the_provider_whose_key_is_set_is_the_default(provider):
    preset = PRESETS[provider]

    assert choose({}, environment={f"{preset.variable}_API_KEY": "made-up"})[:2] == (provider, preset.default_model)


@pytest.mark.parametrize(
    ("layers", "provider", "model", "url"),
    [
        ([{"model": "anthropic:x"}], "anthropic", "x", None),
        ([{"model": "xai/x"}], "grok", "x", None),
        ([{"model": "claude-x"}], "anthropic", "claude-x", None),
        ([{"model": "openrouter/openai/x"}], "openrouter", "openai/x", None),
        ([{"provider": "openrouter", "model": "openai/x:free"}], "openrouter", "openai/x:free", None),
        ([{"provider": "openrouter"}, {"model": "openai/x"}], "openrouter", "openai/x", None),
        ([{"model": "ollama:qwen3:8b"}], "ollama", "qwen3:8b", None),
        ([{"provider": "ollama", "model": "grok:latest"}], "ollama", "grok:latest", None),
        ([{"model": "gpt-x", "base_url": LOCAL}], "openai-compatible", "gpt-x", LOCAL),
        ([{"model": "x"}, {"provider": "openai"}], "openai", "x", None),
        ([{"provider": "ollama", "model": "x", "base_url": LOCAL}, {"provider": "openai"}], "openai", None, None),
        ([{"model": "deepseek-flash"}, {"provider": "anthropic"}], "anthropic", None, None),
        ([{"model": "deepseek-r1"}, {"provider": "ollama"}], "ollama", "deepseek-r1", None),
        ([RECORDED, {"model": "claude-x"}], "anthropic", "claude-x", None),
        ([RECORDED | {"base_url": LOCAL}, {"model": "claude-x"}], "deepseek", "claude-x", LOCAL),
    ],
)
def test_the_model_goes_to_the_provider_that_was_meant(layers, provider, model, url):
    preset = PRESETS[provider]

    assert choose(*layers) == (provider, model or preset.default_model, url or preset.base_url)


def test_an_address_in_the_environment_beats_a_file_but_not_a_flag():
    environment, in_file = ALL_KEYS | {"XAI_BASE_URL": LOCAL + "/"}, {"provider": "grok", "base_url": OTHER}

    assert choose(in_file, {}, environment=environment)[2] == LOCAL
    assert choose(in_file, {"base_url": OTHER}, environment=environment)[2] == OTHER


def test_a_compatible_server_can_be_named_by_the_environment_alone():
    environment = {"OPENAI_COMPATIBLE_BASE_URL": LOCAL}

    assert choose({"model": "x"}, {}, environment=environment) == ("openai-compatible", "x", LOCAL)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "No model is set"),
        ({"provider": "grok"}, "Set XAI_API_KEY"),
        ({"provider": "ollama"}, "--model"),
        ({"provider": "openai-compatible", "model": "x"}, "--base-url"),
        ({"provider": "openai", "model": "anthropic:x"}, "names the provider anthropic, but"),
    ],
)
def test_an_incomplete_choice_says_what_to_add(flags, message):
    with pytest.raises(AgencError, match=message):
        choose(flags, environment={})
