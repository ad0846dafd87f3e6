"""A terminal coding agent whose every run is a replayable event log.

The public API is what `__all__` names. Every submodule is private and may change in any release.
"""

TYPE_CHECKING = False  # not imported from typing: this module is on the path of every start, the keeper's too
if TYPE_CHECKING:
    from agenc_es.api.loading import load, load_all
    from agenc_es.api.running import RunResult, Usage, run
    from agenc_es.api.runs import Finding, Run, Step, ToolCall
    from agenc_es.replay.api import ReplayedEvent, ReplayResult, replay_transcript
    from agenc_es.replay.faults import Fault
    from agenc_es.util.errors import AgencError

__version__ = "0.2.0"

__all__ = [
    "AgencError",
    "Fault",
    "Finding",
    "ReplayResult",
    "ReplayedEvent",
    "Run",
    "RunResult",
    "Step",
    "ToolCall",
    "Usage",
    "__version__",
    "load",
    "load_all",
    "replay_transcript",
    "run",
]

_NAMES_BY_MODULE = {
    "api.loading": ("load", "load_all"),
    "api.running": ("RunResult", "Usage", "run"),
    "api.runs": ("Finding", "Run", "Step", "ToolCall"),
    "replay.api": ("ReplayedEvent", "ReplayResult", "replay_transcript"),
    "replay.faults": ("Fault",),
    "util.errors": ("AgencError",),
}

if not TYPE_CHECKING:

    def __getattr__(name):
        from importlib import import_module

        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"agenc_es.{module}"), name)
        raise AttributeError(f"module 'agenc_es' has no attribute {name!r}")

    def __dir__():
        return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
