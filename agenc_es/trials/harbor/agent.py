"""The adapter. It runs on the host, in Harbor's Python, and reaches the task only through `environment`."""

import asyncio
import dataclasses
import json
import math
import os
import shlex
import tempfile
import time
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from harbor.agents.agent_auth_resolution import ModelConnectionSpec, ResolvedModelConnection
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.utils.env import is_bool_env_value, is_sensitive_env_key

from agenc_es.config import own_prompt
from agenc_es.config.home import agenc_home
from agenc_es.config.keys import Keys
from agenc_es.providers.presets import PRESETS, preset_of
from agenc_es.system.launcher import COMMAND_VARIABLES
from agenc_es.trials.bundle import archive, build
from agenc_es.trials.gateway.policy import ENDPOINT
from agenc_es.trials.harbor import launch, records
from agenc_es.trials.harbor.errors import error_for, result_in
from agenc_es.trials.harbor.launch import Launch, ca_certificate, gateway_token, proxy_variables, unproxied
from agenc_es.trials.harbor.options import AgentOptions, provider_and_model
from agenc_es.util.errors import AgencError

_GATEWAY_CERTIFICATE = launch.INSTALLED / "gateway-ca.pem"


class Agenc(BaseInstalledAgent):
    """One headless turn of agenc for each task, or for each step of one."""

    capabilities = AgentCapabilities(
        atif=True, base_url=True, reasoning_effort=True, skills=True, mcp_servers=True, mcp_http_headers=True
    )
    MODEL_CONNECTION = ModelConnectionSpec()
    options_model = AgentOptions
    options: AgentOptions

    _steps = 0
    _bundle: archive.Bundle | None = None
    _clock_offset = 0.0  # what to add to this machine's monotonic time to get the task's time of day
    _locale = ""
    _launched: Mapping[str, object] = {}

    @staticmethod
    def name() -> str:
        return "agenc"

    @classmethod
    def check_model_credentials(
        cls,
        connection: ResolvedModelConnection,
        *,
        kwargs: dict[str, Any],
        env: Mapping[str, str],
        explicit_env: Mapping[str, str] | None = None,
    ) -> None:
        provider, _ = provider_and_model(kwargs.get("model_name"))
        if kwargs.get("gateway"):
            gateway_token()
            if any(map(Keys(explicit_env or {}).of, PRESETS)):
                raise ValueError("--ae would hand the task a provider's key, which the gateway keeps. Leave it out.")
            return
        keys, preset = Keys(env, agenc_home()), preset_of(provider)
        try:
            headers = keys.headers_at(connection.user_supplied_base_url or preset.base_url)
        except AgencError as error:
            raise ValueError(str(error)) from None
        if preset.hosted and not (connection.api_key or keys.of(provider) or "authorization" in headers):
            raise ValueError(f"{provider} needs a key. Set {preset.key_variable}, or run `agenc onboard`.")

    @property
    def model_connection(self) -> ResolvedModelConnection:
        """With the key that the task really gets, which is the one Harbor redacts from the trial's files."""
        connection, (provider, _) = super().model_connection, provider_and_model(self.model_name)
        if gateway := self.options.gateway:
            url = gateway + ENDPOINT
            return dataclasses.replace(
                connection, api_key=gateway_token(), user_supplied_base_url=url, resolved_base_url=url, env={}
            )
        key = connection.api_key or Keys({**os.environ, **self.extra_env}, agenc_home()).of(provider)
        return dataclasses.replace(connection, api_key=key.strip() or None)

    def get_version_command(self) -> str:
        return f"{launch.PROGRAM} --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.split()[-1]

    async def install(self, environment: BaseEnvironment) -> None:
        machine = archive.machine_of(await _exec(environment, "look at the task's image", archive.PROBE, user="root"))
        given = self.options.bundle
        bundle = await (asyncio.to_thread(archive.read, given) if given else asyncio.to_thread(build.cached, machine))
        if bundle.machine != machine:
            advice = f"Build one with `python -m agenc_es.trials.bundle {machine}`."
            raise AgencError(f"The bundle is for {bundle.machine}, but the task runs on {machine}. {advice}")
        uploaded = f"{launch.BUNDLE}.tar.gz"
        await environment.upload_file(bundle.path, uploaded)
        unpack = archive.unpack_command(bundle, uploaded, str(launch.BUNDLE))
        await _exec(environment, "unpack agenc", unpack, user="root")
        self._bundle, self._version = bundle, bundle.version

    async def configure(self, environment: BaseEnvironment) -> None:
        make_folders = f"mkdir -p {launch.RUNS} && chmod 755 {launch.INSTALLED} && chmod 1777 {launch.RUNS}"
        await _exec(environment, "make agenc's folders", make_folders, user="root")
        if self.options.gateway:
            certificate = await asyncio.to_thread(ca_certificate, self.options.gateway)
            await _upload(environment, _GATEWAY_CERTIFICATE.parent, {_GATEWAY_CERTIFICATE.name: certificate})
        output = await _exec(environment, "start agenc's Python in the task's image", launch.PROBE)
        # The task's clock was read a moment ago, so the error is on the side of stopping early.
        self._clock_offset, self._locale = float(_field(output, "clock")) - time.monotonic(), _field(output, "locale")

    @with_prompt_template
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        step_launch, self._steps = Launch(self._steps, self.environment_logs_dir), self._steps + 1
        inputs, more = {"task.md": instruction.encode(errors="replace")}, await self._skills_flags(environment)
        if self.options.system_prompt_file:
            inputs["system-prompt.md"] = own_prompt.read_file(self.options.system_prompt_file).encode()
            more += ["--system-prompt-file", str(step_launch.inputs / "system-prompt.md")]
        arguments = self._plan(step_launch, environment, more)
        variables, for_commands = self._variables(step_launch)
        table, header_variables = self._header_config()
        config = f"capture_workspace = {str(self.options.capture).lower()}\n{table}"
        inputs["commands.json"] = json.dumps(for_commands).encode()
        await _upload(environment, step_launch.inputs, inputs)
        try:
            done = await environment.exec(step_launch.start(arguments, config), env=variables | header_variables)
        except asyncio.CancelledError:  # Harbor's timeout sends no signal, and agenc would work on beside the verifier
            with suppress(Exception):
                await environment.exec(step_launch.stop(), timeout_sec=20)
            raise
        result, failure = result_in(done.stdout or ""), ""
        if result.get("stopReason") == "provider_error":
            failure = _field((await environment.exec(step_launch.last_failure())).stdout or "", "failure")
        if error := error_for(result, done.return_code, failure):
            raise error

    def populate_context_post_run(self, context: AgentContext) -> None:
        """Only here is `context` set: Harbor would not call this if `run` had touched it."""
        self._write_launch_json()  # again, in case the task's logs have replaced it
        secrets = [value for name, value in self.extra_env.items() if is_sensitive_env_key(name)]
        secrets = [each for each in (*secrets, self.model_connection.api_key) if each and not is_bool_env_value(each)]
        with suppress(ValueError):  # a header's variable is not set, so the run never began
            secrets += self.mcp_header_env.secrets
        try:
            totals = records.export_store(self.logs_dir, with_files=self.options.with_files, secrets=secrets)
        except (AgencError, OSError) as error:  # the trial can still be graded
            self.logger.warning(f"Cannot export the run in {self.logs_dir / records.STORE}: {error}")
            return
        if totals:
            context.n_input_tokens, context.n_cache_tokens = totals.usage.input, totals.usage.cached
            context.n_output_tokens, context.cost_usd = totals.usage.output, totals.cost

    async def _skills_flags(self, environment: BaseEnvironment) -> list[str]:
        """A task may name a folder that its image lacks, and Harbor's other agents then run without it."""
        if not self.skills_dir:
            return []
        if (await environment.exec(f"test -d {shlex.quote(self.skills_dir)}")).return_code:
            self.logger.warning(f"The task has no folder {self.skills_dir}, so agenc gets no skills from it.")
            return []
        return ["--skills-dir", self.skills_dir]

    def _plan(self, step_launch: Launch, environment: BaseEnvironment, more: list[str]) -> list[str]:
        now, options, deadline = time.monotonic() + self._clock_offset, self.options, None
        seconds = _agent_timeout(self.logs_dir.parent, environment.environment_dir.parent, step_launch.step)
        if seconds is not None and options.cli_deadline:
            deadline = now + seconds - min(options.deadline_margin_sec, seconds / 2)
        base_url = self.model_connection.user_supplied_base_url
        arguments = launch.arguments(options, *provider_and_model(self.model_name), base_url, deadline, more)
        self._launched = {
            "version": self.version(),
            "bundle_sha256": self._bundle and self._bundle.sha256,
            "argv": ["agenc", *arguments],
            "timeout_sec": seconds,
            "deadline_sec": deadline and round(deadline - now, 3),
            "capture": options.capture,
            "gateway": options.gateway,
        }
        self._write_launch_json()
        return arguments

    def _write_launch_json(self) -> None:
        records.replace(self.logs_dir / "launch.json", (json.dumps(self._launched, indent=2) + "\n").encode())

    def _header_config(self) -> tuple[str, dict[str, str]]:
        """The host's custom headers for the model's address. Like a key, they never go to a task behind a gateway."""
        preset = preset_of(provider_and_model(self.model_name)[0])
        address = self.model_connection.user_supplied_base_url or preset.base_url
        keys = Keys({**os.environ, **self.extra_env}, agenc_home())
        return launch.header_config(address, {} if self.options.gateway else keys.headers_at(address))

    def _variables(self, step_launch: Launch) -> tuple[dict[str, str], dict[str, str | None]]:
        """What agenc gets beside the task's environment, and what its commands get in place of that."""
        for_agenc = {"AGENC_HOME": str(step_launch.home), COMMAND_VARIABLES: f"{step_launch.inputs}/commands.json"}
        for_commands = {"AGENC_HOME": None, "LC_CTYPE": self._locale or None}
        if key := self.model_connection.api_key:
            for_agenc[preset_of(provider_and_model(self.model_name)[0]).key_variable] = key
        if self.mcp_servers:
            for_agenc[launch.SERVERS_VARIABLE] = launch.server_config(self.mcp_servers, self.mcp_header_env)
        if gateway := self.options.gateway:
            for_agenc |= unproxied(gateway)
            for_commands |= proxy_variables(gateway, str(_GATEWAY_CERTIFICATE), self.logs_dir.parent.name)
        return for_agenc, for_commands


def _agent_timeout(trial: Path, task: Path, step: int) -> float | None:
    """Seconds allowed for that step of the task, or None for no limit. Harbor does not say, so we compute it too."""
    config = json.loads((trial / "config.json").read_bytes())
    definition = tomllib.loads((task / "task.toml").read_text(encoding="utf-8"))
    agent, seconds = config.get("agent", {}), None
    for scope in (definition, *definition.get("steps", [])[step : step + 1]):
        seconds = scope.get("agent", {}).get("timeout_sec", seconds)
    if (seconds := agent.get("override_timeout_sec") or seconds) is None:
        return None
    if (multiplier := config.get("agent_timeout_multiplier")) is None:
        multiplier = config.get("timeout_multiplier", 1)
    return float(min(seconds, agent.get("max_timeout_sec") or math.inf) * multiplier)


async def _exec(environment: BaseEnvironment, purpose: str, command: str, user: str | None = None) -> str:
    """Harbor's own helpers would guess the kind of a failure from what the command printed."""
    done = await environment.exec(command, user=user)
    if done.return_code:
        raise AgencError(f"Cannot {purpose} (exit {done.return_code}): {done.stdout or ''}{done.stderr or ''}".strip())
    return done.stdout or ""


async def _upload(environment: BaseEnvironment, folder: PurePosixPath, files: Mapping[str, bytes]) -> None:
    """As files, since an argument or a variable has a limit of size, and is logged."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in files.items():
            Path(scratch, name).write_bytes(content)
        await _exec(environment, "make agenc's folders", f"mkdir -p {folder}", user="root")
        await environment.upload_dir(scratch, str(folder))
    paths = " ".join(str(folder / name) for name in files)
    await _exec(environment, "share agenc's files", f"chmod 755 {folder} && chmod 644 {paths}", user="root")


def _field(output: str, name: str) -> str:
    return next((line.partition("=")[2] for line in output.splitlines() if line.startswith(f"{name}=")), "")
