"""Whether a call may run, and why. The first reason that applies decides."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import assert_never

from attrs import evolve

from agenc_es.config.rules import Rule, Subject, path_rule, rules_about
from agenc_es.events.facts import ResolvedPath
from agenc_es.events.types import Permission, PermissionDecided
from agenc_es.harness import approvals, command_paths, command_rules, hooks, path_zones
from agenc_es.harness.path_zones import Resolved
from agenc_es.projections.state import State
from agenc_es.system.access import Access, CallsServer, NoAccess, Reads, RunsCommand, TypesInput, Writes
from agenc_es.system.shell import programs, syntax
from agenc_es.tools.mcp.tool import wire_name

Decision = tuple[Permission, str]


def judge(state: State, access: Access, paths: tuple[ResolvedPath, ...]) -> PermissionDecided:
    assert state.turn.batch
    resolved = {path.given: path for path in paths}
    match access:
        case RunsCommand():
            verdict, reason = _command(state, access, resolved)
        case TypesInput():
            verdict, reason = _typed(state, access, resolved)
        case CallsServer():
            verdict, reason = _server(state, access)
        case Reads():
            verdict, reason = _read(state, paths[0])
        case Writes():
            verdict, reason = _write(state, paths[0], resolved)
        case NoAccess():
            verdict, reason = "allow", access.reason
        case _:
            assert_never(access)
    if (question := hooks.reasons(state, "PreToolUse", "ask")) and verdict != "deny":
        verdict, reason = "ask", f"{reason if verdict == 'ask' else ''} A hook asks: {question}".strip()
    elif verdict == "ask" and hooks.reasons(state, "PreToolUse", "allow") and _hook_may_allow(state, access):
        verdict, reason = "allow", "A hook allows it."
    if verdict == "ask":
        verdict, reason = approvals.resolve_question(state, reason)
    # No grant would keep a hook from asking again.
    offer = approvals.offer(state, access, paths) if verdict == "ask" and not question else ()
    return PermissionDecided(
        call_id=state.turn.batch.current.id, verdict=verdict, reason=reason, offer=offer, paths=paths
    )


def may_read(state: State, path: ResolvedPath) -> bool:
    return _read(state, path)[0] == "allow"


def _hook_may_allow(state: State, access: Access) -> bool:
    """A hook stands in for approval, but not where the question is all that upholds a deny rule or the sandbox."""
    if not isinstance(access, RunsCommand | TypesInput):
        return True
    unconfined = state.turn.host.sandbox_problem or approvals.leaves_sandbox(state, access)
    return not (unconfined or _unanalysable(state, access))


def _command(state: State, access: RunsCommand, resolved: Resolved) -> Decision:
    settings, script = state.turn.settings, syntax.analyse(access.cmd)
    mode, in_sandbox = settings.permission_mode, state.turn.host.confines(settings)
    if refusal := _forbidden(state, access, resolved):
        return refusal
    if "shell-policy" in settings.ablate and (script.dynamic or script.opaque):
        return "deny", "The command cannot be analysed."
    if approvals.leaves_sandbox(state, access):
        return _outside_sandbox(state, access)
    # What is typed into a shell is judged as it comes.
    interactive = access.tty and mode == "bypassPermissions" and re.fullmatch(r"[\w/]+( --?[\w-]+)*", access.cmd)
    granted = approvals.exact_command_grant(access.cmd) in state.grants
    question = None if interactive or granted else _unanalysable(state, access)
    if not settings.sandboxed and mode == "bypassPermissions":
        return question or ("allow", "Full bypass.")
    if not settings.sandboxed and programs.only_reads(script):
        return question or ("allow", "It only reads.")
    if settings.read_only and not in_sandbox:
        return "deny", "Nothing may be changed in this mode, and there is no sandbox to see to that."
    if granted:
        return "allow", "The user has allowed this command for the session."
    if command_rules.cover(settings.allow, state.grants, script):
        return question or ("allow", "Allow rules cover every part of it.")
    if not in_sandbox:
        return "ask", "It would run without a sandbox."
    if question:
        return question
    if settings.read_only or mode in ("acceptEdits", "bypassPermissions") or programs.only_reads(script):
        return "allow", "It runs in the sandbox."
    return "ask", f"In {mode} mode only commands that are known to change nothing run unasked."


def _outside_sandbox(state: State, access: RunsCommand) -> Decision:
    """Only a person or `allow_unsandboxed` lets a command out. No mode, allow rule or grant does."""
    settings = state.turn.settings
    if settings.read_only:
        return "deny", "Nothing may be changed in this mode, so no command may leave the sandbox."
    if access.tty:
        return "deny", "A command outside the sandbox cannot have a tty, since it would run whatever was typed into it."
    if command_rules.cover(settings.allow_unsandboxed, (), syntax.analyse(access.cmd)):
        return _unanalysable(state, access) or ("allow", "Rules in allow_unsandboxed cover every part of it.")
    if not settings.can_ask:
        rules = ", ".join(settings.allow_unsandboxed) or "none"
        cause = f"It may leave the sandbox only if rules in permissions.allow_unsandboxed ({rules}) cover all of it."
        return "deny", f"{cause} Run it in the sandbox, or tell the user what to run."
    return "ask", "It would run outside the sandbox, with the network and all your files and credentials."


def _typed(state: State, access: TypesInput, resolved: Resolved) -> Decision:
    if refusal := _forbidden(state, access, resolved):
        return refusal
    process = state.processes.get(access.session)
    in_shell = not process or any(step.program in syntax.SHELLS for step in syntax.analyse(process.command).steps)
    entered = re.search("[\r\n\x0f]", access.chars)  # nothing runs before then
    return (_unanalysable(state, access) if in_shell and entered else None) or ("allow", "It is already running.")


def _forbidden(state: State, access: RunsCommand | TypesInput, resolved: Resolved) -> Decision | None:
    """A denial, if the command's text shows that it breaks a deny rule or changes a protected path."""
    deny, named = state.turn.settings.deny, command_paths.named_by(state, access)
    if rule := command_rules.forbidding(deny, syntax.analyse(command_paths.statement(state, access))):
        return "deny", f"The rule {rule.text} forbids it."
    for path, tree in path_zones.changed_by(named.targets, resolved):
        if refusal := _protected_path(state, path, resolved):
            return refusal
        if tree and (inside := path_zones.protected_under(state, path, resolved)):
            return "deny", f"It would remove or move {inside}, which is protected."
    for source in map(posixpath.normpath, named.sources):
        if rule := _deny_rule(state, "read", ResolvedPath(given=source, real=source)):
            return "deny", f"The rule {rule.text} forbids reading {source}."
    return None


def _unanalysable(state: State, access: RunsCommand | TypesInput) -> Decision | None:
    """A question for the user, if what it does lies past a limit of the analysis."""
    settings, named = state.turn.settings, command_paths.named_by(state, access)
    script = syntax.analyse(text := command_paths.statement(state, access))
    if script.too_deep:
        return "ask", f"It nests commands more than {syntax.MAX_NESTING} deep, which is too deep to check."
    if len(named.targets) > path_zones.MAX_TARGETS:
        return "ask", f"It changes more than {path_zones.MAX_TARGETS:,} paths by name, which is too many to check."
    # Tab, backspace, the arrow keys and `!!` have a shell run something other than what was typed.
    edited = isinstance(access, TypesInput) and bool(re.search(r"[\x00-\x09\x0b-\x1f\x7f]|![^\s=(]|(?m:^\^)", text))
    on_commands = rules_about(settings.deny, "command")
    outside = not state.turn.host.confines(settings) or approvals.leaves_sandbox(state, access)
    on_paths = outside and rules_about(settings.deny, "write")
    if (
        command_rules.may_forbid(settings.deny, script)
        or (edited and (on_commands or on_paths))
        or (on_paths and (script.opaque or named.unsure))
    ):
        return "ask", "What it runs cannot be checked against the deny rules."
    if edited and hooks.checks_typed_input(state):
        return "ask", "It edits the line, so a hook cannot see what it runs."
    return None


def _read(state: State, path: ResolvedPath) -> Decision:
    if rule := _deny_rule(state, "read", path):
        return "deny", f"The rule {rule.text} forbids it."
    if path_zones.is_hidden(state, path):
        return "deny", f"{path.real} is hidden, as it is from commands."
    return "allow", "It only reads."


def _write(state: State, path: ResolvedPath, resolved: Resolved) -> Decision:
    settings = state.turn.settings
    inside = path_zones.zone(state, path, resolved) == "workspace"
    if refusal := _protected_path(state, path, resolved):
        return refusal
    full_bypass = not settings.sandboxed and settings.permission_mode == "bypassPermissions"
    if not full_bypass and path_zones.in_nested_git(state, path):
        return "deny", f"{path.real} is protected, and may not be changed directly."
    if settings.read_only:
        return "deny", "Nothing may be changed in this mode."
    if settings.sandboxed and not inside:
        return "deny", f"{path.real} is outside the workspace. The user can add its folder with --add-dir."
    if settings.permission_mode == "bypassPermissions":
        return "allow", "Approvals are bypassed."
    if rule := _path_rule(state, settings.allow + state.grants, "write", path):
        return "allow", f"The rule {rule.text} allows it."
    if inside and settings.permission_mode == "acceptEdits":
        return "allow", "It is in the workspace."
    return "ask", f"It changes {path.real}."


def _server(state: State, access: CallsServer) -> Decision:
    """A server's own annotations, such as that a tool only reads, are not trusted."""
    settings, server = state.turn.settings, access.server
    names = (f"mcp.{server}.{access.tool}", f"mcp.{server}", wire_name(server, access.tool), f"mcp__{server}")

    def rule_in(texts: Iterable[str]) -> Rule | None:
        return next(
            (rule for rule in rules_about(texts, "mcp") if any(fnmatchcase(x, rule.pattern) for x in names)), None
        )

    if rule := rule_in(settings.deny):
        return "deny", f"The rule {rule.text} forbids it."
    if settings.read_only:
        return "deny", "Nothing may be changed in this mode, and an MCP server runs outside the sandbox."
    if settings.permission_mode == "bypassPermissions":
        return "allow", "Approvals are bypassed."
    if rule := rule_in(settings.allow + state.grants):
        return "allow", f"The rule {rule.text} allows it."
    return "ask", f"{names[0]} runs outside the sandbox."


def _protected_path(state: State, path: ResolvedPath, resolved: Resolved) -> Decision | None:
    if rule := _deny_rule(state, "write", path):
        return "deny", f"The rule {rule.text} forbids changing {path.real}."
    if path_zones.zone(state, path, resolved) in ("protected", "hidden"):
        return "deny", f"{path.real} is protected, and may not be changed directly."
    return None


def _deny_rule(state: State, subject: Subject, path: ResolvedPath) -> Rule | None:
    """A symlink is denied by its own name, as well as by where it leads."""
    if not (deny := state.turn.settings.deny):
        return None
    as_given = evolve(path, real=posixpath.normpath(path.given))
    return _path_rule(state, deny, subject, path) or _path_rule(state, deny, subject, as_given)


def _path_rule(state: State, texts: Iterable[str], subject: Subject, path: ResolvedPath) -> Rule | None:
    return path_rule(texts, subject, path.real, root=state.workspace.root, home=state.turn.host.home)
