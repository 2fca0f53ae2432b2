"""Prints the licence and notice files of every crate that the graymq binary can contain, on any platform."""

import json
import subprocess
import sys
from pathlib import Path

NAMES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE")


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], encoding="utf-8")


def main() -> None:
    tree = cargo("tree", "--package=graymq", "--target=all", "--edges=normal", "--prefix=none")
    used = {tuple(line.split()[:2]) for line in tree.splitlines()}
    parts = ["graymq contains these Rust crates."]
    for crate in json.loads(cargo("metadata", "--format-version=1"))["packages"]:
        if crate["source"] and (crate["name"], f"v{crate['version']}") in used:
            origin = ", ".join(filter(None, [*crate["authors"], crate["repository"]]))
            parts.append(f"==== {crate['name']} {crate['version']} ({crate['license']})\n{origin}")
            files = sorted(Path(crate["manifest_path"]).parent.rglob("*"))
            notices = [file for file in files if file.name.upper().startswith(NAMES) and file.is_file()]
            parts += [file.read_text(encoding="utf-8", errors="replace") for file in notices]
    sys.stdout.buffer.write("\n\n".join(parts).encode())


if __name__ == "__main__":
    main()
