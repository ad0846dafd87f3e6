"""A trajectory and the files that it refers to, as one document: continuations appended, subagents embedded."""

import posixpath
from collections.abc import Callable, Iterator, Sequence

from agenc_es.events.types import Document
from agenc_es.importers import agent_logs
from agenc_es.importers.atif_schema import count_parts, embed, normalise, record_original, require_readable
from agenc_es.projections.json_values import Json, as_list, at, parse
from agenc_es.util.errors import BadInput

MAX_LINK_DEPTH = 8
TOGETHER = "With the files before it, it"  # begins the message about a linked file that goes past a limit


def text_in(document: Document) -> str:
    if document.content is None:
        raise BadInput(document.problem)
    return document.content.read().decode(errors="replace")


def resolve_links(text: str, name: str, follow: Callable[[str], Document]) -> tuple[Json, list[str]]:
    """The whole trajectory, and warnings. `follow` takes a path from the first file's folder, and each path once."""
    joiner = _Joiner(follow)
    return joiner.resolve(joiner.read(text, name), "", 0), joiner.warnings


def from_documents(documents: Sequence[Document]) -> tuple[Json, list[str]]:
    linked = {document.path: document for document in documents[1:]}
    first = text_in(documents[0]) if documents else ""
    if format_ := agent_logs.format_of(first):
        trajectory, warnings = agent_logs.trajectory_of(format_, [text_in(x) for x in documents if x.content])
        warnings += [f"The linked file {x.path[:200]} was not read. {x.problem}" for x in documents if not x.content]
        count_parts(trajectory, "The log")
        return normalise(trajectory, "The log")[0], warnings
    return resolve_links(first, "The trajectory", lambda x: linked.get(x, Document(path=x, problem="It is missing.")))


def continues(later: Sequence[Document], earlier: Sequence[Document]) -> bool:
    """Whether both are an agent's own log, and one has all that the other has, in each of its files."""
    texts = {each.path: text_in(each) for each in later if each.content}
    kept = (x.path in texts and agent_logs.continues(texts[x.path], text_in(x)) for x in earlier if x.content)
    return all(kept) and agent_logs.format_of(texts.get("", "")) is not None


def append(first: Json, later: Json) -> None:
    """Extend one trajectory with the steps of another, whose other fields are kept under `extra`."""
    before, after = first.get("final_metrics", {}), later.get("final_metrics", {})
    own = _prompt_tokens(later)
    # Some agents' totals include the part before, and some start again.
    cumulative = own > 0 and after.get("total_prompt_tokens", 0) >= before.get("total_prompt_tokens", 0) + own
    totals = {key: after[key] + (0 if cumulative else before.get(key, 0)) for key in after if key != "extra"}
    spent = before.get("total_prompt_tokens") or any(at(step, "metrics", "prompt_tokens") for step in first["steps"])
    if spent and not cumulative and "total_cost_usd" not in before:
        totals.pop("total_cost_usd", None)  # it would be that of the later part alone
    start, taken = len(first["steps"]), _embedded(first)
    first["steps"] += [step | {"step_id": start + step["step_id"]} for step in later["steps"]]
    renamed = {
        subagent["trajectory_id"]: embed(first, subagent, taken, "subagent")
        for subagent in later.get("subagent_trajectories", ())
    }
    for reference in references(later):
        if reference.get("trajectory_id") in renamed:
            reference["trajectory_id"] = renamed[reference["trajectory_id"]]
    record_original(first, {"final_metrics": before})
    first["final_metrics"] = totals | {"total_steps": len(first["steps"])}
    got_past = at(first, "extra", "agenc", "status") == "completed" or at(first, "extra", "agenc", "mid_turn")
    if got_past and first["agent"]["name"] != "agenc":
        first["extra"]["agenc"] = at(later, "extra", "agenc") or {}  # the run ended as its last part did
    rest = {key: value for key, value in later.items() if key not in ("steps", "subagent_trajectories")}
    earlier = as_list(first["extra"].get("agenc_continuations"))
    first["extra"]["agenc_continuations"] = [*earlier, rest | {"first_step": start + 1}]


def _prompt_tokens(trajectory: Json) -> int:
    """What a trajectory's own steps and its subagents used."""
    steps = (step for step in trajectory["steps"] if not step.get("is_copied_context"))
    return sum(at(step, "metrics", "prompt_tokens") or 0 for step in steps) + sum(
        at(each, "final_metrics", "total_prompt_tokens") or _prompt_tokens(each)
        for each in trajectory.get("subagent_trajectories", ())
    )


def references(trajectory: Json) -> Iterator[Json]:
    for step in trajectory["steps"]:
        for result in at(step, "observation", "results") or ():
            yield from result.get("subagent_trajectory_ref", ())


def _embedded(trajectory: Json) -> set[str]:
    return {subagent["trajectory_id"] for subagent in trajectory.get("subagent_trajectories", ())}


class _Joiner:
    def __init__(self, follow: Callable[[str], Document]) -> None:
        self.warnings, self._follow, self._seen = list[str](), follow, set[str]()
        self._parts = 0

    def read(self, text: str, name: str) -> Json:
        document = require_readable(parse(text, name), name)
        self._parts = count_parts(document, TOGETHER if self._seen else name, self._parts)
        trajectory, warnings = normalise(document, name)
        self.warnings += warnings
        return trajectory

    def resolve(self, first: Json, path: str, depth: int) -> Json:
        self._embed_files(first, path, depth)
        while link := first.get("continued_trajectory_ref"):
            if (later := self._linked(path := _relative_to(path, link), depth)) is None:
                break
            self._embed_files(later, path, depth)
            record_original(first, {"continued_trajectory_ref": first.pop("continued_trajectory_ref")})
            append(first, later)
            if "continued_trajectory_ref" in later:
                first["continued_trajectory_ref"] = later["continued_trajectory_ref"]
        return first

    def _embed_files(self, trajectory: Json, path: str, depth: int) -> None:
        for subagent in trajectory.get("subagent_trajectories", ()):
            self.resolve(subagent, path, depth + 1)
        taken, ids = _embedded(trajectory), dict[str, str | None]()
        for reference in references(trajectory):
            if reference.get("trajectory_id") in taken or not reference.get("trajectory_path"):
                continue
            if (file := _relative_to(path, reference["trajectory_path"])) not in ids:
                found = self._linked(file, depth + 1)
                name = reference.get("trajectory_id") or file
                ids[file] = embed(trajectory, self.resolve(found, file, depth + 1), taken, name) if found else None
            if ids[file]:
                reference["trajectory_id"] = ids[file]

    def _linked(self, path: str, depth: int) -> Json | None:
        try:
            if path in self._seen:
                raise BadInput("It is referred to more than once.")
            if depth > MAX_LINK_DEPTH:
                raise BadInput(f"Subagents are read at most {MAX_LINK_DEPTH} levels deep.")
            self._seen.add(path)
            return self.read(text_in(self._follow(path)), path)
        except BadInput as error:
            self.warnings.append(f"The linked file {path[:200]} was not read. {error}")
            return None


def _relative_to(path: str, link: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), link))
