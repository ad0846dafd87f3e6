"""The settings of a turn. All are recorded, with the names of those that the user chose."""

from typing import Literal

from attrs import Factory, frozen

Ablation = Literal["detach", "shell-policy", "completion-contract", "compaction-split", "stream-retry"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
GateMode = Literal["auto", "always", "never"]
OutputFormat = Literal["text", "json", "stream-json"]
PermissionMode = Literal["default", "acceptEdits", "plan", "dontAsk", "bypassPermissions"]
SandboxMode = Literal["read-only", "workspace-write", "danger-full-access"]


@frozen(kw_only=True)
class ToolFilter:
    """Which of an MCP server's tools may be offered. With no `enabled_tools` at all, the server is off."""

    server: str
    enabled_tools: tuple[str, ...] | None = None
    disabled_tools: tuple[str, ...] = ()


@frozen(kw_only=True)
class Skill:
    """A folder of instructions. `path` is the real path of its SKILL.md."""

    name: str
    description: str
    path: str
    for_model: bool = True  # the prompt lists it
    for_user: bool = True  # `/NAME` invokes it


@frozen(kw_only=True)
class Settings:
    """None means that nothing is asked for or known. A limit of 0 is off."""

    provider: str
    model: str
    base_url: str
    reasoning_effort: Effort | None = None
    context_window: int | None = None
    max_output_tokens: int | None = None
    stall_timeout: float = 300.0
    max_retries: int = 15
    images: bool | None = None  # whether the model takes them; None guesses from its name
    light: bool = True

    system_prompt: str = ""  # the text of the user's file. Empty for agenc's own
    append_system_prompt: str = ""
    tools: tuple[str, ...] | None = None  # the only ones to offer. None offers the mode's, and every MCP server's
    load_skills: bool = True  # from the project and the home
    skills_dirs: tuple[str, ...] = ()
    skills: tuple[Skill, ...] = ()  # as they were found when the session was opened

    headless: bool = True
    output_format: OutputFormat = "text"
    completion_contract: bool = True
    completion_gate: GateMode = "auto"
    gate_rounds: int = 3
    check: str = ""  # the command that must pass for the turn to complete
    check_timeout: float = 600.0

    permission_mode: PermissionMode = Factory(lambda self: "acceptEdits" if self.headless else "default", True)
    sandbox_mode: SandboxMode = "workspace-write"
    network: bool = False
    add_dirs: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    allow_read: tuple[str, ...] = ()
    sockets: tuple[str, ...] = ()
    forward_ports: tuple[int, ...] = ()
    allow: tuple[str, ...] = ()
    allow_unsandboxed: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    tool_filters: tuple[ToolFilter, ...] = ()  # recorded, so that a resumed session keeps them

    token_budget: int = 0
    max_calls: int = 0
    max_budget_usd: float = 0.0
    deadline: float | None = None  # seconds since the epoch
    deadline_reserve: float | None = None

    stop_services: bool = False
    capture: bool = True
    ablate: tuple[Ablation, ...] = ()
    chosen: tuple[str, ...] = ()

    def allows_tool(self, name: str) -> bool:
        """Whether `tools` leaves a built-in tool in."""
        return self.tools is None or name in self.tools

    @property
    def sandboxed(self) -> bool:
        return self.sandbox_mode != "danger-full-access"

    @property
    def read_only(self) -> bool:
        return self.sandbox_mode == "read-only" or self.permission_mode == "plan"

    @property
    def can_ask(self) -> bool:
        return not self.headless and self.permission_mode != "dontAsk"

    @property
    def origin(self) -> str:
        """The provider and model."""
        return f"{self.provider}:{self.model}"
