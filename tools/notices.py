"""Print the licences of HiGHS and of the crates that the wheels link.

python tools/notices.py > THIRD-PARTY-NOTICES
"""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

TARGETS = (
    *("x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"),
    *("x86_64-apple-darwin", "aarch64-apple-darwin", "x86_64-pc-windows-msvc"),
)
LICENCE_FILE = re.compile(r"licen[sc]e|copying|copyright|notice|third_party_notices", re.IGNORECASE)


def run_cargo(*arguments: str) -> str:
    command = ["cargo", *arguments, "--locked", "--features", "python"]
    return subprocess.check_output(command, cwd=Path(__file__).parents[1], encoding="utf-8")


def find_licence_files(package: dict) -> list[Path]:
    directory = Path(package["manifest_path"]).parent
    directories = [directory]
    if package["name"] == "highs-sys":
        directories += [directory / "HiGHS", *(directory / "HiGHS" / "extern").glob("*/")]
    files = (file for directory in directories for file in directory.iterdir() if file.is_file())
    return sorted(file for file in files if LICENCE_FILE.match(file.name))


if __name__ == "__main__":
    targets = [f"--target={target}" for target in TARGETS]
    tree = run_cargo("tree", "--edges=normal,no-proc-macro", "--prefix=none", *targets)
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    packages = json.loads(run_cargo("metadata", "--format-version=1"))["packages"]
    lines, crates_by_licence = set(), defaultdict(set)
    for package in packages:
        name = package["name"]
        if package["source"] and (name, f"v{package['version']}") in linked:
            authors = ", ".join(author.split(" <")[0] for author in package["authors"])
            fields = (package["license"], authors, package["repository"])
            lines.add(f"{name}: {'; '.join(filter(None, fields))}")
            for file in find_licence_files(package):
                crates_by_licence[file.read_text(encoding="utf-8").strip()].add(name)
    print("The probsvm wheels link HiGHS, through highs-sys, and these crates.\n")
    print(*sorted(lines), sep="\n")
    for names, text in sorted((sorted(names), text) for text, names in crates_by_licence.items()):
        print(f"\n{'=' * 80}\n{', '.join(names)}\n\n{text}")
