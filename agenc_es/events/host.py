"""Where a session works, and the machine as a turn found it."""

from attrs import frozen

from agenc_es.events.settings import Settings


@frozen(kw_only=True)
class Instructions:
    """An instruction file, such as AGENTS.md. `path` is from the workspace's root."""

    path: str
    text: str


@frozen(kw_only=True)
class Workspace:
    """Where a session works: the project's root, and the folder that commands start in."""

    root: str
    cwd: str
    system: str


@frozen(kw_only=True)
class GitHead:
    """What a repository has checked out. `commit` is empty before the first commit, and `branch` if it is detached."""

    commit: str = ""
    branch: str = ""

    def __bool__(self) -> bool:
        return bool(self.commit or self.branch)


@frozen(kw_only=True)
class ForkContents:
    """What a fork's folder was given besides the captured files, and what it lacks. Paths are from its root."""

    head: GitHead = GitHead()  # of its own repository, if it has one
    head_is_todays: bool = False  # the commit of that step was not to be had
    copied: tuple[str, ...] = ()  # by `--with`
    skipped: tuple[str, ...] = ()  # the first few files whose content was not captured
    stale: tuple[str, ...] = ()  # the first few files that still name the old folder


@frozen(kw_only=True)
class ServerTool:
    """A tool as an MCP server defined it. `schema` is JSON text."""

    server: str
    name: str
    description: str
    schema: str


@frozen(kw_only=True)
class Host:
    """The machine as a turn found it. Every path is absolute, with symlinks resolved."""

    home: str  # the user's
    store: str  # $AGENC_HOME
    outputs: str  # where this session's command output is kept
    hidden: tuple[str, ...] = ()  # credentials, and other names of files that a rule forbids reading
    protected: tuple[str, ...] = ()  # nested repositories' `.git`, and other names of files that may not be changed
    skill_folders: tuple[str, ...] = ()  # these can be read, though they lie in a hidden folder
    in_home: bool = False  # the user's home is among the writable folders, and the sandbox guards its dot files
    writable_git: tuple[str, ...] = ()  # the git folders that commands can commit to
    explains_failures: bool = False  # a command's result says when the sandbox made it fail
    sandbox_problem: str = ""  # why the sandbox cannot start, if it is wanted and cannot
    server_tools: tuple[ServerTool, ...] = ()
    server_problems: tuple[str, ...] = ()  # one for each MCP server that could not start

    def confines(self, settings: Settings) -> bool:
        """Whether commands really run in a sandbox: it is wanted, and it can start."""
        return settings.sandboxed and not self.sandbox_problem
