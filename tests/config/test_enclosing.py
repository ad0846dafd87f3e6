"""The deny rules of a project bind a session that starts in a project within it."""

import json

import pytest

from agenc_es.config import claude_settings, enclosing, rules
from agenc_es.util.errors import BadInput
from tests.rig.agenc import DONE, call, sh
from tests.rig.files import write

CLAUDE = json.dumps({"permissions": {"deny": ["Read(/web/a.key)"]}})


def test_a_repository_that_the_model_makes_does_not_lift_the_rules_above_it(agenc):
    config = '[permissions]\ndeny = ["FileRead(web/b.key)"]'
    keys = {"web/a.key": "private", "web/b.key": "private", "web/c.key": "open"}
    write(agenc.work, {".git/HEAD": "", ".claude/settings.json": CLAUDE, ".agenc/config.toml": config, **keys})
    agenc("trust")
    agenc.run([sh("git init web"), DONE])
    assert (agenc.work / "web/.git").is_dir()

    reads = [call("FileRead", file_path=f"{name}.key") for name in "abc"]
    a, b, c = agenc.run([*reads, DONE], cwd=agenc.work / "web").shown

    assert "Read(/web/a.key) in ../.claude/settings.json forbids" in a
    assert "FileRead(../web/b.key) forbids" in b and "open" in c


@pytest.mark.parametrize(
    ("outer", "inner", "binds"),
    [
        ("package.json", "web/package.json", True),
        (".git", "a/b/.git", True),
        ("README", "web/.git", False),  # no project is above it
        (".git", ".claude/worktrees/fix/.git", False),
    ],
)
def test_which_folders_above_the_root_count(tmp_path, outer, inner, binds):
    write(tmp_path, {outer: "", inner: "", ".claude/settings.json": CLAUDE})

    assert bool(claude_settings.deny_rules(str((tmp_path / inner).parent), pytest.fail)) == binds


def test_a_rule_names_the_same_paths_from_below_and_nothing_else_is_taken(tmp_path):
    deny = ["Edit(a/b/x)", "Edit(*.pem)", "Edit(**/c/d)", "Edit(~/x)", "Edit(/etc/x)", "Edit(out/)", "Edit"]
    config = f'approval_policy = "never"\n[permissions]\nallow = ["Bash"]\ndeny = {json.dumps([*deny, "Bash(bin/x)"])}'
    write(tmp_path, {".git": "", "a/b/.git": "", ".agenc/config.toml": config})

    def patterns(texts, root):
        return [rules.absolute_pattern(rules.parse_rule(text), root=str(root), home="/home/me") for text in texts]

    *found, command = enclosing.deny_rules(str(tmp_path / "a/b"))

    assert patterns(found, tmp_path / "a/b") == patterns(deny, tmp_path) and command == "Bash(bin/x)"


@pytest.mark.parametrize("config", ["[permissions\ndeny", "permissions.deny = 1", 'permissions.deny = ["Nope(x)"]'])
def test_deny_rules_that_cannot_be_read_stop_the_run(tmp_path, config):
    write(tmp_path, {".git": "", "a/.git": "", ".agenc/config.toml": config})

    with pytest.raises(BadInput, match=r"config\.toml"):
        enclosing.deny_rules(str(tmp_path / "a"))
