"""Run the Python programs of the released manuals against the installed package.

    python tools/run_released_manuals.py [--commits COMMIT ...] [--only PAGE ...]

Each page and each example runs in its own process, in a temporary checkout of its commit. A failure
is a breaking change, which needs an upgrade step in CHANGELOG.md. The script needs the git history
and the packages that `./run test` installs.
"""

import argparse
import io
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

RELEASE_COMMITS = ("ce08a2a", "7e10777")  # 0.1.0 and 0.2.0
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
TRACEBACK_LINE_COUNT = 8


def extract_manual(commit: str, output_directory: Path) -> None:
    command = ["git", "archive", commit, "README.md", "docs", "examples"]
    archive = subprocess.check_output(command, cwd=Path(__file__).parent.parent)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(output_directory)


def iterate_programs(directory: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each page or example, with the interpreter arguments that run its code."""
    for page in sorted(directory.glob("**/*.md")):
        if blocks := PYTHON_BLOCK.findall(page.read_text("utf-8")):
            yield page, ["-c", "\n".join(blocks)]
    for script in sorted(directory.glob("examples/*.py")):
        yield script, [str(script)]


def run_manual(commit: str, file_names: list[str] | None) -> int:
    """Run the programs of `commit`, or those in `file_names`, and return the failure count."""
    failure_count = 0
    with tempfile.TemporaryDirectory() as directory:
        extract_manual(commit, Path(directory))
        for path, arguments in iterate_programs(Path(directory)):
            if file_names and path.name not in file_names:
                continue
            result = subprocess.run(
                [sys.executable, *arguments],
                cwd=directory,
                env=os.environ | {"MPLBACKEND": "agg"},
                capture_output=True,
                text=True,
            )
            status = "FAILED" if result.returncode else "passed"
            print(commit, path.relative_to(directory), status, flush=True)
            if result.returncode:
                failure_count += 1
                print(*result.stderr.splitlines()[-TRACEBACK_LINE_COUNT:], sep="\n")
    return failure_count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", nargs="+", default=RELEASE_COMMITS)
    parser.add_argument("--only", nargs="+", help="file names, such as tutorial.md or credit.py")
    options = parser.parse_args()
    sys.exit(sum(run_manual(commit, options.only) for commit in options.commits) > 0)
