"""Runs clang-tidy on every file that the build compiles, or on those named.

Checks skip system headers, and the common ones are parsed once, which makes it several times faster
than run-clang-tidy. The build has no precompiled headers, so it still finds a missing #include.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
LLVM = "/usr/lib/llvm-19/include"
# A precompiled header serves only files with its own level of optimization.
LEVEL = "-O0"

COMMON = """algorithm array cmath complex deque filesystem functional map memory numeric optional
    set span string variant vector absl/container/flat_hash_map.h absl/container/flat_hash_set.h
    absl/status/statusor.h absl/strings/str_format.h absl/strings/str_join.h""".split()
HEADERS = {"common": COMMON, "test": [*COMMON, "gmock/gmock.h"], "halide": [*COMMON, "Halide.h"]}

# One finding in a function, and one that shows only in an instance of a template.
FLAWED = """#include <string>
#include <utility>
template <typename T> T Moved(T a) { T b = std::move(a); return a + b; }
bool Empty(const std::string& text) { return Moved(text).size() == 0; }
"""


def kind_of(entry):
    """Which precompiled header suits the file, if one does."""
    has_other_flags = "-fsanitize" in entry["command"] or "-fPIC" in entry["command"]
    if has_other_flags or not entry["file"].endswith(".cc"):
        return None
    text = Path(entry["file"]).read_text()
    if "GTEST" in entry["command"] and ("gtest/" in text or "gmock/" in text):
        return "test"
    return "halide" if "HALIDE" in entry["command"] and "Halide" in text else "common"


def shared_flags(entries):
    """The definitions and system folders that all of these files are compiled with."""
    lines = [entry["command"].replace("-isystem ", "-isystem") for entry in entries]
    words = set.intersection(*(set(shlex.split(line)) for line in lines))
    return sorted(word for word in words if word.startswith(("-D", "-isystem")))


def precompile(kind, flags, folder):
    source = folder / f"{kind}.h"
    source.write_text("".join(f"#include <{header}>\n" for header in HEADERS[kind]))
    command = ["clang++-19", "-std=c++20", LEVEL, *flags, "-fpch-instantiate-templates"]
    subprocess.run([*command, "-xc++-header", source, "-o", folder / f"{kind}.pch"], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--build", type=Path, default="build")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    build = options.build.resolve()
    folder = build / "lint"
    folder.mkdir(exist_ok=True)

    # A file that several targets compile is checked once.
    wanted = {str(path.resolve()) for path in options.files}
    entries = {
        entry["file"]: entry
        for entry in reversed(json.loads((build / "compile_commands.json").read_text()))
        if not entry["file"].startswith(f"{build}/") and entry["file"].endswith((".c", ".cc"))
        if not wanted or entry["file"] in wanted
    }
    (folder / "compile_commands.json").write_text(json.dumps(list(entries.values())))
    kinds = {file: kind_of(entry) for file, entry in entries.items()}
    plugin, plugin_source = folder / "plugin.so", HERE / "skip_system_headers.cc"
    plugin_flags = ["-std=c++20", "-isystem", LLVM]

    def prepare(kind):
        if kind != "plugin":
            users = [entries[file] for file in entries if kinds[file] == kind]
            precompile(kind, [] if kind == "common" else shared_flags(users), folder)
        elif not plugin.exists() or plugin.stat().st_mtime < plugin_source.stat().st_mtime:
            command = ["clang++-19", *plugin_flags, "-shared", "-fPIC", plugin_source, "-o", plugin]
            subprocess.run(command, check=True)

    def tidy(file, kind=None, flags=None):
        extra = [LEVEL, "-include-pch", folder / f"{kind}.pch"] if kind else []
        command = ["clang-tidy-19", "--quiet", f"--load={plugin}", file]
        command += [f"--config-file={HERE.parent.parent}/.clang-tidy"]
        command += [f"--extra-arg={word}" for word in extra]
        command += ["--", *flags] if flags else ["-p", folder]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.stdout + done.stderr if done.returncode else ""

    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(prepare, ["plugin", *({"common", *kinds.values()} - {None})]))
        (folder / "flawed.cc").write_text(FLAWED)
        found = tidy(folder / "flawed.cc", "common", ["-std=c++20"])
        if "use-after-move" not in found or "container-size-empty" not in found:
            sys.exit(f"clang-tidy misses known faults:\n{found}")
        work = [pool.submit(tidy, file, kind) for file, kind in kinds.items()]
        if not wanted:
            work.append(pool.submit(tidy, plugin_source, flags=plugin_flags))
        reports = [report for job in work if (report := job.result())]
    print(*reports, f"{len(reports)} of {len(work)} files have findings", sep="\n")
    return bool(reports)


if __name__ == "__main__":
    sys.exit(main())
