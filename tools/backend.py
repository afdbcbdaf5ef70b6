"""maturin's build backend, with bindgen pointed at the libclang that pip installed, and CMake at
the settings for HiGHS.

Run as a script, it prints the same settings as shell exports, for plain cargo commands.
"""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import clang
from maturin import *  # noqa: F403


def get_build_settings() -> dict[str, str]:
    settings = {
        "LIBCLANG_PATH": str(Path(clang.__file__).parent / "native"),
        "CMAKE_TOOLCHAIN_FILE": Path(__file__).resolve().with_name("highs.cmake").as_posix(),
    }
    if sys.platform != "win32":
        # The libclang wheel has no stddef.h or stdarg.h, so use the C compiler's.
        command = [*shlex.split(os.environ.get("CC", "cc")), "-print-file-name=include"]
        headers = subprocess.check_output(command, text=True).strip()
        # CMake caches the build tool's path, and pip deletes its ninja after an isolated build.
        if not shutil.which("make"):
            settings["CMAKE_GENERATOR"] = "Ninja"
        settings["BINDGEN_EXTRA_CLANG_ARGS"] = shlex.join(["-isystem", headers])
    return {name: os.environ.get(name, value) for name, value in settings.items()}


if __name__ == "__main__":
    for name, value in get_build_settings().items():
        print(f"export {name}={shlex.quote(value)}")
else:
    os.environ.update(get_build_settings())
