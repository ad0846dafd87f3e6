"""The terminal's /commands."""

import asyncio
import os

from agenc_es.config import options
from agenc_es.events.types import GrantsRevoked
from agenc_es.harness.services import running_services
from agenc_es.harness.session_setup import session_named
from agenc_es.providers.presets import PRESETS
from agenc_es.replay.export import export_run
from agenc_es.ui.terminal import file_commands, forward_command, modes, paint, session_list, status
from agenc_es.ui.terminal.chat import Chat, SlashCommand
from agenc_es.ui.terminal.editor import KEYS
from agenc_es.util.errors import AgencError, BadInput


async def _help(chat: Chat, _: str) -> None:
    chat.screen.show(paint.pairs([*chat.purposes().items(), ("", ""), *KEYS]))


async def _model(chat: Chat, rest: str) -> None:
    """`/model NAME [URL]`, where NAME is a model, a provider, or provider:model."""
    if len(words := rest.split()) > 2:
        example = "/model ollama:qwen3 http://localhost:11434/v1"
        raise BadInput(f"/model takes a name and perhaps an address, as in {example}")
    if words:
        provider = options.PROVIDER_ALIASES.get(words[0], words[0])
        chosen = {"provider": provider} if provider in PRESETS else {"model": words[0]}
        if len(words) == 2:
            chosen["base_url"] = options.checked(options.url, words[1], "The address")
        chat.current.switch_model(chosen)
    settings = chat.current.config.settings
    chat.note(f"The model is {settings.origin}, at {settings.base_url}")
    if not words:
        ready = [f"{name}:{x.default_model}" for name, x in PRESETS.items() if x.hosted and chat.current.keys.of(name)]
        chat.note("Switch with /model PROVIDER:MODEL." + f" You have keys for {', '.join(ready)}." * bool(ready))


async def _mode(chat: Chat, name: str) -> None:
    if name:
        chat.set_mode(modes.named(name))
    else:
        chat.screen.show(paint.pairs(list(modes.PURPOSES.items())))
    if not (name and chat.activity):  # during a turn, `set_mode` has said when it takes effect
        chat.note(f"The mode is {chat.current.config.settings.permission_mode}. /mode NAME or Shift-Tab changes it.")


async def _permissions(chat: Chat, rest: str) -> None:
    """`/permissions revoke N` takes a grant by its number in the list."""
    settings = chat.current.config.settings
    grants = {str(number): each for number, each in enumerate(dict.fromkeys(chat.current.state.grants), 1)}
    match rest.split():
        case []:
            rows: list[tuple[str, str]] = [("Mode", settings.permission_mode), ("Sandbox", settings.sandbox_mode)]
            rows += [("Allow rule", rule) for rule in settings.allow] + [("Deny rule", rule) for rule in settings.deny]
            chat.screen.show(paint.pairs(rows + [(f"Grant {number}", each) for number, each in grants.items()]))
            advice = "/permissions revoke N, or all, takes grants back." if grants else "This session has no grants."
            chat.note(f"{advice} Rules are changed in config.toml.")
        case ["revoke", *numbers] if grants and numbers and (numbers == ["all"] or set(numbers) <= grants.keys()):
            revoked = tuple(each for number, each in grants.items() if number in numbers or numbers == ["all"])
            chat.current.session.change_permissions(GrantsRevoked(grants=revoked))
            chat.note(f"Revoked {', '.join(revoked)}")
        case _:
            raise BadInput("Give /permissions alone to list the grants, then /permissions revoke with a number or all.")


async def _compact(chat: Chat, instructions: str) -> None:
    if not chat.current.state.context.messages:
        return chat.note("There is nothing to compact yet.")
    await chat.take_turn("", only_compact=True, summary_instructions=instructions)


async def _cost(chat: Chat, _: str) -> None:
    chat.screen.show(paint.pairs(status.spending(chat.current.config.settings, chat.current.state, chat.current.spent)))


async def _ps(chat: Chat, _: str) -> None:
    if not (found := await asyncio.to_thread(running_services, chat.current.store)):
        return chat.note("No services are running.")
    chat.screen.show(paint.pairs([(str(x.pids[0]), f"{x.record.command}\n{x.record.log}") for x in found]))
    chat.note("`agenc stop PID` stops one.")


async def _resume(chat: Chat, name: str) -> None:
    current = chat.current
    if not name:
        labels = await asyncio.to_thread(
            session_list.choices, current.store, current.workspace.root, current.session.id
        )
        if not labels:
            return chat.note("There is no other session.")
        if (chosen := await chat.screen.choose(session_list.QUESTION, list(labels.values()))) is None:
            return None
        name = list(labels)[chosen]
    if (session := session_named(current.store, name)) == current.session.id:
        return chat.note("That is this session.")
    await asyncio.to_thread(current.open, session)
    chat.note(f"Session {session}, in {current.workspace.cwd}")
    chat.show_history()


async def _new(chat: Chat, _: str) -> None:
    await asyncio.to_thread(chat.current.open_new)
    chat.note("This is a new session. /resume goes back to an earlier one.")


async def _export(chat: Chat, name: str) -> None:
    """A name that ends in .json is ATIF, and any other a transcript."""
    current = chat.current
    if not current.state.seq:
        raise AgencError("There is nothing to export yet. Send a message first.")
    path = os.path.join(current.workspace.cwd, os.path.expanduser(name or f"agenc-{current.session.id[:8]}.jsonl"))
    if os.path.lexists(path) and not await chat.screen.confirm(f"{path} exists. Replace it?"):
        return
    format_ = "atif" if path.endswith(".json") else "transcript"
    notes: list[str] = []
    await asyncio.to_thread(export_run, current.session.id, format_, path, notes.append)
    chat.note("\n".join([*notes, f"Wrote {path}"]))


async def _quit(chat: Chat, _: str) -> None:
    chat.leave()


COMMANDS = {
    "/help": SlashCommand(_help, "These commands, and the keys", during_a_turn=True),
    "/model": SlashCommand(_model, "Show the model, or switch: /model PROVIDER:MODEL"),
    "/mode": SlashCommand(_mode, "Show the permission mode, or change it: /mode plan", during_a_turn=True),
    "/permissions": SlashCommand(_permissions, "Rules and grants; /permissions revoke N", during_a_turn=True),
    "/compact": SlashCommand(_compact, "Summarise the conversation; /compact TEXT says what to keep"),
    "/cost": SlashCommand(_cost, "Tokens and cost so far", during_a_turn=True),
    "/ps": SlashCommand(_ps, "Services that are running", during_a_turn=True),
    "/forward": SlashCommand(
        forward_command.forward, "Open a service's port to your browser: /forward PORT", during_a_turn=True
    ),
    "/diff": SlashCommand(file_commands.diff, "What has changed since the session began"),
    "/rewind": SlashCommand(file_commands.rewind, "Take the conversation, the files or both back; /rewind undo"),
    "/resume": SlashCommand(_resume, "Go on with another session"),
    "/new": SlashCommand(_new, "Start a new session"),
    "/clear": SlashCommand(_new, "The same as /new"),
    "/export": SlashCommand(_export, "Write a transcript, or ATIF to FILE.json"),
    "/quit": SlashCommand(_quit, "Leave", during_a_turn=True),
}
