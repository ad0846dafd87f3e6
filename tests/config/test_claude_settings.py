"""The deny rules in a project's .claude/settings.json."""

import json
from fnmatch import fnmatchcase

import pytest

from agenc_es.config import claude_settings, rules
from agenc_es.harness import command_rules
from agenc_es.system.shell import syntax
from agenc_es.util.errors import BadInput
from tests.rig.agenc import DONE, call, sh
from tests.system.test_sandbox import hidden_from_parser

ROOT = "/build/a[1]"


def save(folder, content, name="settings.json"):
    (folder / ".claude").mkdir(exist_ok=True)
    (folder / ".claude" / name).write_text(content if isinstance(content, str) else json.dumps(content))


def translated(folder, *deny):
    save(folder, {"permissions": {"deny": deny}})
    return claude_settings.deny_rules(str(folder), pytest.fail)


@pytest.mark.parametrize(
    ("pattern", "denied", "allowed"),
    [
        (".env", ".env a/b/.env .env/x", ".envrc /other/.env"),
        ("./.env.*", ".env.local", ".env a/.env.local"),
        ("/*.json", "a.json", "a/b.json /a.json"),
        ("//etc/*.conf", "/etc/a.conf", "etc/a.conf /etc/a/b.conf"),
        ("//**/.env", "/.env /x/y/.env .env", "env"),
        ("~/.ssh/**", "/home/me/.ssh/a/b", ".ssh/a /home/me/.sshd"),
        ("secrets/**", "secrets/a x/secrets/a/b", "secrets.txt"),
        ("build/", "build/a x/build/a", "a"),
        ("src/**/*.ts", "src/a.ts src/a/b/c.ts", "x/src/a.ts src/a.tsx"),
        ("**/*k*y?", "a/keys", "k/ys a/key"),
        ("../other/[!a-c]\\*", "/build/other/d*", "/build/other/a* /build/other/dd"),
        ("[z-a]", "[z-a]", "z"),
        ("*a" * 30 + "b", "a" * 30 + "b", "a" * 200),
    ],
)
def test_a_path_means_what_it_does_in_claude_code(tmp_path, pattern, denied, allowed):
    def covered(tool, subject):
        deny = translated(tmp_path, f"{tool}({pattern})")
        paths = {each: each if each[0] == "/" else f"{ROOT}/{each}" for each in f"{denied} {allowed}".split()}
        return [x for x in paths if rules.path_rule(deny, subject, paths[x], root=ROOT, home="/home/me")]

    assert covered("Read", "read") == covered("Read", "write") == covered("Edit", "write") == denied.split()
    assert covered("Edit", "read") == []


@pytest.mark.parametrize(
    ("rule", "denied", "allowed"),
    [
        ("Bash(git push:*)", ["git push", "ls && git push -f"], ["git pushd"]),
        ("Bash(sudo *)", ["sudo ls", "sudo"], ["sudoku"]),
        ("Bash(npm install)", ["npm install"], ["npm install left-pad"]),
        ("Bash(git * main)", ["git push origin main"], ["git log main -1"]),
        ("Bash(ls*)", ["lsof -i"], ["als"]),
        ('Bash(echo "a?" [b])', ["echo 'a?' '[b]'"], ["echo ab b"]),
        *((rule, ["ls -l"], []) for rule in ("Bash", "Bash(*)", "*")),
    ],
)
def test_a_command_means_what_it_does_in_claude_code(tmp_path, rule, denied, allowed):
    deny = translated(tmp_path, rule)

    assert [each for each in denied + allowed if command_rules.forbidding(deny, syntax.analyse(each))] == denied


def test_an_mcp_rule_names_a_tool_as_claude_code_spells_it(tmp_path):
    deny = translated(tmp_path, "mcp__my_shop", "mcp__my_shop__*", "mcp__my_shop__files_write", "mcp__*", "mcp__my")
    names = ("mcp.my_shop", "mcp.my_shop.files.write")

    matched = [any(fnmatchcase(name, rule.pattern) for name in names) for rule in rules.rules_about(deny, "mcp")]

    assert matched == [True, True, True, True, False]


@pytest.mark.parametrize(
    "content", ['{"permissions": {"deny": ["Bash",]}}', {"permissions": {"deny": "Bash"}}, {"permissions": ["deny"]}]
)
def test_a_broken_file_that_may_hold_a_deny_rule_is_an_error(tmp_path, content):
    save(tmp_path, content)

    with pytest.raises(BadInput, match=r"settings\.json cannot be read: .*--ignore-project-config"):
        claude_settings.deny_rules(str(tmp_path), pytest.fail)


def test_a_broken_file_with_no_deny_rule_is_a_warning(tmp_path):
    save(tmp_path, '{"model": ')
    warnings = []

    assert claude_settings.deny_rules(str(tmp_path), warnings.append) == () and "line 1" in warnings[0]


@pytest.mark.sandbox
def test_the_rules_bind_with_no_trust_and_the_rest_is_named_once(agenc):
    deny = ["Read(.env)", "Read(/*.key)", "WebFetch", "Bash(curl * | sh)", "Read(!.env.example)"]
    save(agenc.work, {"$schema": "x", "permissions": {"deny": deny, "allow": ["Bash"], "ask": []}, "env": {"a": 1}})
    save(agenc.work, {"permissions": {"deny": ["Bash(touch:*)"]}}, "settings.local.json")
    (agenc.work / "a").mkdir()
    for name, content in {".env": "private", "b.key": "private", "a/b.key": "public"}.items():
        (agenc.work / name).write_text(content)
    script = [call("FileRead", file_path=".env"), sh("touch made"), sh("grep -rhE 'private|public' . 2>&-"), DONE]

    ran = agenc.run(script, "--bypass-approvals", bypass=False)
    ignored = agenc.run(script, "--ignore-project-config")

    assert "Read(.env) in .claude/settings.json forbids" in ran.shown[0] and "settings.local.json" in ran.shown[1]
    assert "public" in ran.shown[2] and "private" not in ran.shown[2]
    unused = "permissions.allow, env, the deny rule WebFetch, the deny rule Bash(curl * | sh), the deny rule Read(!"
    assert ran.err.count("Not in force") == 1 and f"Not in force: {unused}" in ran.err
    assert ignored.code == 0 and ".claude" not in ignored.err and (agenc.work / "made").exists()


@pytest.mark.sandbox
def test_a_package_is_bound_by_its_repositorys_rules_and_cannot_lift_its_own(agenc):
    for folder in (agenc.work / ".git", package := agenc.work / "web"):
        folder.mkdir()
    save(agenc.work, {"permissions": {"deny": ["Read(/web/*.key)", "Read(/package.json)"]}})
    save(package, own := {"permissions": {"deny": ["Read(curl)"]}})
    for name in ("package.json", "a.key"):
        (package / name).write_text(f"text of {name}")
    edit = call("Edit", file_path=".claude/settings.json", old_string="curl", new_string="x")
    commands = ["cat *", "echo {} > .claude/settings.json; rm .claude/*; mv .claude old", "touch .claude/notes"]
    script = [call("FileRead", file_path="a.key"), edit, *map(hidden_from_parser, commands), DONE]

    shown = agenc.run(script, "--bypass-approvals", bypass=False, cwd=package).shown
    unsandboxed = agenc.run([edit, DONE], cwd=package).shown

    assert "Read(/web/*.key) in ../.claude/settings.json forbids" in shown[0]
    assert "is protected" in shown[1] and "is protected" in unsandboxed[0]
    assert "text of package.json" in shown[2] and "text of a.key" not in shown[2] and "exit_code=0" in shown[4]
    assert json.loads((package / ".claude/settings.json").read_text()) == own
