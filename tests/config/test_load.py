"""Files, the environment and flags, in layers."""

import pytest

from agenc_es.config import trust
from agenc_es.config.keys import Keys
from agenc_es.config.load import SessionOptions, load, resumed_settings
from agenc_es.events.parts import Price
from agenc_es.util.errors import BadInput

UPSTREAM = """\
config_version = 2
model = "deepseek-flash"
model_provider = "deepseek"
reasoning_effort = "max"
approval_policy = "on-request"
sandbox_mode = "workspace-write"
light_mode = true
budget_level = "eco"
max_turns = 40
task_max_calls = 0
max_budget_usd = 2.5
project_doc_max_bytes = 1024

[permissions]
defaultMode = "plan"

[completion_gate]
mode = "always"
exact_output = "verify"

[mcp_servers.docs]
command = "docs-server"
"""


class Layers:
    def __init__(self, folder):
        self.home, self.root, self.warnings = folder / "home", folder / "project", []
        self.home.mkdir()
        (self.root / ".agenc").mkdir(parents=True)

    def __call__(self, user=None, flags=None, environment=None, recorded=None, **more):
        if user is not None:
            (self.home / "config.toml").write_bytes(user if isinstance(user, bytes) else user.encode())
        environment = {"DEEPSEEK_API_KEY": "made-up"} | (environment or {})
        options = SessionOptions(environment=environment, home=self.home, cwd=".", flags=flags or {}, **more)
        return load(options, str(self.root), Keys(environment), self.warnings.append, recorded or {})


@pytest.fixture
def layers(tmp_path):
    return Layers(tmp_path.resolve())


def test_each_source_beats_those_before_it(layers, tmp_path):
    files = [
        layers.home / "config.toml",
        layers.root / ".agenc/config.toml",
        layers.root / ".agenc/config.local.toml",
        tmp_path / "extra.toml",
    ]
    given, seen = {}, []
    for number, path in enumerate(files, 1):
        path.write_text(f"max_output_tokens = {number}")
        trust.grant(trust.read(str(layers.root), layers.home), layers.home)
        given["extra_file"] = path if path == files[-1] else None
        seen.append(layers(**given).settings.max_output_tokens)
    for source, layer in [
        ("environment", {"AGENC_MAX_OUTPUT_TOKENS": "5"}),
        ("recorded", {"max_output_tokens": 6}),
        ("flags", {"max_output_tokens": 7}),
    ]:
        given[source] = layer
        seen.append(layers(**given).settings.max_output_tokens)

    assert (seen, layers.warnings) == ([1, 2, 3, 4, 5, 6, 7], [])


def test_rules_and_prices_add_up_across_files(layers, tmp_path):
    (extra := tmp_path / "extra.toml").write_text('permissions.deny = ["Edit(b)"]\nprices.b = {input = 3, output = 4}')
    user = 'permissions.deny = ["Edit(a)"]\n[prices."a.1"]\ninput = 1\noutput = 2\ncached = 0.00005'

    config = layers(user, extra_file=extra)

    assert config.settings.deny == ("Edit(a)", "Edit(b)")
    assert config.prices == {
        "a.1": Price(input=1, output=2, cached=0.00005, cache_write=1),
        "b": Price(input=3, output=4, cached=3, cache_write=3),
    }


def test_only_what_the_user_set_is_marked_as_chosen(layers):
    settings = layers("stall_timeout = 300", environment={"AGENC_EFFORT_LEVEL": " "}).settings

    assert settings.chosen == ("base_url", "model", "provider", "stall_timeout")


def test_an_upstream_config_loads_with_a_warning_for_each_unused_key(layers):
    config = layers(UPSTREAM)

    settings = config.settings
    assert (settings.origin, settings.reasoning_effort) == ("deepseek:deepseek-flash", "max")
    assert (settings.token_budget, settings.max_calls, settings.max_budget_usd) == (1_000_000, 40, 2.5)
    assert (settings.permission_mode, settings.completion_gate, config.instruction_bytes) == ("plan", "always", 1024)
    ignored = [warning.split("the key ")[1].split()[0] for warning in layers.warnings]
    assert ignored == ["approval_policy", "completion_gate.exact_output"]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('modle = "x"', "Did you mean model?"),
        ('[completion_gate]\nmodel = "x"', "Move model above [completion_gate]"),
        ('[mcp_servers.a]\ncommand = "x"\narg = []', "Did you mean args?"),
    ],
)
def test_a_key_without_effect_gets_advice(layers, text, advice):
    layers(text)

    (warning,) = layers.warnings
    assert advice in warning and "config.toml" in warning


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_config_loads_however_an_editor_saved_it(layers, encoding, newline):
    text = f'# настройки{newline}model = "模型"{newline}'

    assert layers(text.encode(encoding)).settings.model == "模型"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('max_retries = 1\nmodel = "open', "not valid TOML"),
        ("max_retries = 1\nmodel = unquoted\n", "line 2"),
        (b'\nmodel = "caf\xe9"', r"not UTF-8 text \(line 2\)"),
        ("model = 4", "model in .* must be text"),
        ('model_provider = "acme"', "one of deepseek, .* not 'acme'"),
        ("max_retries = true", "whole number"),
        ("max_retries = 1.5", "whole number"),
        ("max_budget_usd = nan", "number of at least 0"),
        ("context_window = 128", "at least 1000"),
        ('sandbox = "on"', r"write \[sandbox\]"),
        ('permissions.deny = "Edit"', "a list of rules"),
        ('permissions.deny = ["Edt(a)"]', "rules such as"),
        ('sandbox.add_dirs = ["/no/such/folder"]', "folder that exists"),
        ("prices = 3", "must give input and output"),
        ("prices.a = {input = 1}", "must give input and output"),
        ("prices.a = {input = 1, output = -1}", "at least 0"),
    ],
)
def test_a_broken_config_is_refused_with_its_path_and_the_cause(layers, text, message):
    with pytest.raises(BadInput, match=message) as refusal:
        layers(text)

    assert str(layers.home / "config.toml") in str(refusal.value)


def test_a_config_that_is_a_broken_link_is_an_error(layers):
    (layers.home / "config.toml").symlink_to("moved.toml")

    with pytest.raises(BadInput, match=r"Cannot read .*config\.toml"):
        layers()


def test_a_bad_variable_is_refused_by_name(layers):
    with pytest.raises(BadInput, match="AGENC_EFFORT_LEVEL must be one of"):
        layers(environment={"AGENC_EFFORT_LEVEL": "huge"})


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('[permission]\ndeny = ["Edit"]', "Did you mean permissions?"),
        ("[permisions]", "Did you mean permissions?"),
        ('[permissions]\ndefault_mode = "plan"', "Did you mean permissions.defaultMode?"),
        ('[permissions]\nask = ["Edit"]', ""),
        ('[sandbox]\nmodel = "x"', "Move model above [sandbox]"),
        ("[completion_gate]\nmax_turns = 3", "Move max_turns above"),
        ('sandbx_mode = "read-only"', "Did you mean sandbox_mode?"),
        ('deny = ["Edit"]', ""),
        ('approval_policy = "untrusted"', ""),
        ("[sandbox_workspace_write]\nnetwork_access = false", ""),
        ('[shell_environment_policy]\ninherit = "none"', ""),
        ('disallowedTools = ["Bash"]', ""),
        ('profile = "a"\n[profiles.a]\nsandbox_mode = "read-only"', ""),
        ("max_budget = 1", "Did you mean max_budget_usd?"),
        ("maxTurns = 1", ""),
        ("max_trns = 1", "Did you mean max_turns?"),
        ("[agent]\ncost_limit = 1", ""),
        ('model_provder = "ollama"', "Did you mean model_provider?"),
        ('[mcp_servers.a]\ncommand = "x"\ndisable_tools = ["rm"]', "Did you mean disabled_tools?"),
        ('[mcp_servers.a]\ncommand = "x"\ndisabled = true', ""),
        ('[mcp_servers.a]\ncommand = "x"\nsandbox_mode = "read-only"', ""),
    ],
)
def test_a_safety_key_that_is_not_enforced_is_an_error(layers, text, advice):
    with pytest.raises(BadInput, match=r"config\.toml looks like a safety setting") as refusal:
        layers(text)

    assert advice in str(refusal.value)


def test_other_agents_harmless_keys_only_get_warnings(layers):
    keys = [
        'model_verbosity = "low"',
        "model_auto_compact_token_limit = 9",
        "notice.hide_rate_limit_model_nudge = true",
        'projects."/home/me/sandbox".trust_level = "trusted"',
        'profiles.unused.approval_policy = "never"',
        "model_providers.mine.request_max_retries = 1",
        'mcp_servers.a = {command = "x", tool_timeout_sec = 5}',
    ]

    layers("\n".join(keys))

    assert len(layers.warnings) == len(keys)


def test_a_resumed_run_keeps_its_model_and_guards_but_not_the_full_bypass(layers, tmp_path):
    (extra := tmp_path / "extra.toml").write_text(
        'max_budget_usd = 2\n[permissions]\ndeny = ["Edit(a)"]\nallow = ["Edit(b)"]\n[mcp_servers]\n'
        'a = {command = "a", disabled_tools = ["rm"]}\nb.enabled = false\nc = {command = "c", enabled_tools = ["ls"]}'
    )
    flags = {"permission_mode": "bypassPermissions", "sandbox_mode": "danger-full-access", "model": "first"}
    user = 'model = "second"\nmax_budget_usd = 9\n[mcp_servers]\na.command = "a"\nb.command = "b"\nc.command = "c"'
    config = layers(user, flags=flags | {"max_calls": 3}, extra_file=extra)

    for _ in range(2):
        config = layers(recorded=resumed_settings(config.settings))

        kept = config.settings
        assert (kept.model, kept.sandboxed, kept.permission_mode) == ("first", True, "acceptEdits")
        assert (kept.deny, kept.allow, kept.max_calls, kept.max_budget_usd) == (("Edit(a)",), (), 0, 2)
        filters = [(each.name, each.enabled_tools, each.disabled_tools) for each in config.servers]
        assert filters == [("a", None, ("rm",)), ("c", ("ls",), ())]


def test_on_resume_the_stricter_guard_holds_until_this_run_lifts_it(layers, tmp_path):
    recorded = {"sandbox_mode": "read-only", "permission_mode": "acceptEdits", "network": True, "max_budget_usd": 3}
    (extra := tmp_path / "extra.toml").write_text('sandbox_mode = "workspace-write"')

    held = layers('max_budget_usd = 0\npermissions.defaultMode = "dontAsk"\nsandbox.network = false', recorded=recorded)
    flagged = layers(flags={"permission_mode": "default", "network": True, "max_budget_usd": 0}, recorded=recorded)
    lifted = layers(extra_file=extra, recorded=recorded)

    assert [[getattr(each.settings, field) for field in recorded] for each in (held, flagged, lifted)] == [
        ["read-only", "dontAsk", False, 3],
        ["read-only", "default", True, 0],
        ["workspace-write", "dontAsk", False, 3],
    ]
