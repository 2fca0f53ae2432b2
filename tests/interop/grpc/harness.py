"""A test's own server, and the SDKs' programs as child processes."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
PATIENCE_SECONDS = 75
SDKS = ["java", "go", "python", "node"]


def until(what: Callable[[], str], holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting for {what()}"
        time.sleep(0.05)


def command_of(sdk: str, role: str) -> list[str]:
    if sdk == "java":
        built = HERE.parent / "java/grpc/target"
        classes = f"{built / 'classes'}:{(built / 'classpath').read_text()}"
        options = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8"]
        return ["java", *options, f"-Duser.home={Path.home()}", "-cp", classes, "io.graymq.interop.grpc.Shop", role]
    programs = {
        "go": [os.environ["GO_SHOP"]],
        "python": [sys.executable, str(HERE / "python/shop.py")],
        "node": ["node", str(HERE / "node/shop.js")],
    }
    return [*programs[sdk], role]


class Child:
    """A process whose output goes to a file."""

    def __init__(self, command: list[str], log: Path, environment: dict[str, str]) -> None:
        self.log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=os.environ | environment
            )

    def lines(self) -> list[str]:
        """The lines that it has printed in full."""
        return self.log.read_text(encoding="utf-8", errors="replace").split("\n")[:-1]

    def wait_for(self, what: str, holds: Callable[[], object]) -> None:
        until(lambda: f"{what}:\n{self.log.read_text()}", lambda: holds() or self.process.poll() is not None)
        assert holds(), f"it ended before {what}:\n{self.log.read_text()}"

    def send(self, *lines: str) -> None:
        assert self.process.stdin is not None
        wanted = self.lines().count("sent") + len(lines)
        self.process.stdin.write("".join(f"{line}\n" for line in lines).encode())
        self.process.stdin.flush()
        self.wait_for("the sends", lambda: self.lines().count("sent") == wanted)

    def attempts(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.lines() if line.startswith("{")]

    def bodies(self, count: int) -> list[str]:
        """The body of every attempt so far, once there are `count`."""
        self.wait_for(f"{count} attempts", lambda: len(self.attempts()) >= count)
        return [attempt["body"] for attempt in self.attempts()]

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()


class Graymq:
    """A server with the topic Orders, on free loopback ports."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.children: list[Child] = []
        self.ports: dict[str, Any] = {}

    def serve(self, *flags: str) -> None:
        file = self.folder / "ports.json"
        free = ["--namesrv-port=0", "--broker-port=0", "--http-port=0", f"--ports-file={file}"]
        command = [os.environ["GRAYMQ_BIN"], "serve", "--memory", "--topic=Orders", *free, *flags]
        self.spawn("graymq", command, {}).wait_for("the ports file", file.exists)
        self.ports = json.loads(file.read_text())

    def start(self, sdk: str, role: str, lane: str = "normal", **environment: str) -> Child:
        ports = self.ports if lane == "normal" else self.ports["lanes"][lane]
        return self.spawn(f"{sdk}-{role}", command_of(sdk, role), {"ROCKETMQ_ENDPOINTS": ports["grpc"], **environment})

    def spawn(self, name: str, command: list[str], environment: dict[str, str]) -> Child:
        self.children.append(Child(command, self.folder / f"{len(self.children)}-{name}.log", environment))
        return self.children[-1]

    def command(self, *words: str) -> None:
        subprocess.run([os.environ["GRAYMQ_BIN"], *words, f"--server=http://{self.ports['http']}"], check=True)

    def close(self) -> None:
        for child in reversed(self.children):
            child.kill()
