"""A real authority on loopback, for the tests of agents. It needs the mandat program.

with mandat.testing.Authority() as authority:
    lead = authority.lead("lead", {"tools": ["host/read_note"]})
"""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from ._agent import Agent

__all__ = ["Authority"]


class Authority:
    """Runs `mandat serve` with these flags, in a temporary folder. The program is MANDAT_BINARY, or on PATH."""

    def __init__(self, *flags: str | os.PathLike[str]) -> None:
        program = shutil.which(os.environ.get("MANDAT_BINARY") or "mandat")
        if program is None:
            raise FileNotFoundError("the mandat program is not on PATH, nor where MANDAT_BINARY says")
        self._program = Path(program).absolute()
        self._temporary = tempfile.TemporaryDirectory(prefix="mandat-")
        self.folder = Path(self._temporary.name)
        # The user's own settings could point a test at a real authority or its database.
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("MANDAT_")}
        self._env["MANDAT_DATA"] = str(self.folder / "data")
        with (self.folder / "log").open("wb") as log:
            command = [self._program, "serve", "--listen", "127.0.0.1:0", "--json", *flags]
            self._server = subprocess.Popen(command, env=self._env, stdout=subprocess.PIPE, stderr=log)  # noqa: S603
        announced = b""
        for line in self._server.stdout or ():
            if (announced := announced + line).rstrip().endswith(b"}"):
                self.url: str = json.loads(announced)["url"]
                return
        cause = (self.folder / "log").read_text(errors="replace")
        self.close()
        raise RuntimeError(f"the authority did not start: {cause}")

    def run(self, *arguments: str | os.PathLike[str], stdin: str = "") -> Any:
        """Run a mandat command as the admin, and return its JSON."""
        command = [self._program, "--json", *arguments]
        done = subprocess.run(command, env=self._env, input=stdin, capture_output=True, encoding="utf-8")  # noqa: S603
        if done.returncode:
            raise RuntimeError(f"mandat {arguments[0]}: {done.stderr.strip()}")
        return json.loads(done.stdout or "null")

    def add_lead(self, name: str, grant: Mapping[str, Any] | str) -> Path:
        """Enrol a lead with a grant, as a dict or as YAML, and return the path of its credential."""
        path = Path(tempfile.mkdtemp(dir=self.folder)) / "lead.json"
        text = grant if isinstance(grant, str) else json.dumps(grant)
        self.run("agent", "add", "--grant", "-", "--out", path, "--", name, stdin=text)
        return path

    def lead(self, name: str, grant: Mapping[str, Any] | str) -> Agent:
        """Like `add_lead`, and load the credential."""
        return Agent.load(self.add_lead(name, grant))

    def revoke(self, agent: Agent | str) -> None:
        """Stop an agent, or what a name, a DID or a delegation's id means, and all below it."""
        self.run("revoke", "--", agent if isinstance(agent, str) else agent.did)

    def approvals(self) -> list[dict[str, Any]]:
        """Return the open requests for approval."""
        return list(self.run("approvals", "list")["approvals"])

    def approve(self, approval: str) -> None:
        self.run("approvals", "approve", "--", approval)

    def deny(self, approval: str, note: str = "") -> None:
        self.run("approvals", "deny", "--note", note, "--", approval)

    def record(self, **filters: str) -> list[dict[str, Any]]:
        """Return the record's entries, oldest first. The filters are those of `mandat audit list`."""
        flags = [f"--{name}={value}" for name, value in filters.items()]
        entries: list[dict[str, Any]] = []
        after: list[str] = []
        while True:
            page = self.run("audit", "list", "--limit=500", *flags, *after)
            entries += page["entries"]
            if not page.get("next"):
                return entries[::-1]
            after = ["--after", page["next"]]

    def close(self) -> None:
        with self._server:
            self._server.kill()  # its records go with it
        self._temporary.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
