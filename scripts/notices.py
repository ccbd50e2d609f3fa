"""Prints the licence texts of all that the program is built from, which a package of it must carry."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

NOTICE = re.compile(r"(licen[cs]e|copying|copyright|notice)", re.IGNORECASE)
SOURCE_SUFFIXES = {".c", ".h", ".pl", ".py", ".rs", ".sh", ".t", ".toml", ".yml"}


def cargo(*words: str) -> str:
    return subprocess.run(["cargo", *words, "--locked"], check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    # Build dependencies too, since some hold the source of a C library.
    tree = cargo("tree", "--package", "intact-cli", "--edges", "normal,build", "--prefix", "none")
    used = {tuple(line.split()[:2]) for line in tree.splitlines()}
    users: defaultdict[str, list[str]] = defaultdict(list)
    for package in json.loads(cargo("metadata", "--format-version", "1"))["packages"]:
        if package["source"] and (package["name"], f"v{package['version']}") in used:
            files = sorted(Path(package["manifest_path"]).parent.rglob("*"))
            files = [it for it in files if it.is_file() and NOTICE.match(it.name) and it.suffix not in SOURCE_SUFFIXES]
            texts = {file.read_text(errors="backslashreplace").strip() for file in files}
            for text in sorted(texts) or [f"Under {package['license']}. The package has no copy of that text."]:
                users[text].append(f"{package['name']} {package['version']}")
    for text, names in users.items():
        print("=" * 80, ", ".join(names), "=" * 80, text, "", sep="\n")


if __name__ == "__main__":
    main()
