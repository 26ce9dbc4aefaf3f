"""Plants each bug in a copy of the source, and reports the first seed that catches it."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nanobind

from tests.campaign.bugs import BUGS

ROOT = Path(__file__).parents[2]
_CLEAN_SCHEDULES = 120
# With it, every bug would cost a whole build.
_NO_LTO = "set_target_properties(_core PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE OFF)\n"


class Copy:
    """Of the source, with a build of its own."""

    def __init__(self, folder):
        self._root, self._build = folder / "plait", folder / "build"
        ignored = shutil.ignore_patterns("__pycache__", "*.so")
        for part in ("core", "src", "tests/campaign"):
            shutil.copytree(ROOT / part, self._root / part, ignore=ignored, dirs_exist_ok=True)
        (self._root / "tests/__init__.py").touch()
        (self._root / "CMakeLists.txt").write_text((ROOT / "CMakeLists.txt").read_text() + _NO_LTO)
        options = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_CXX_FLAGS_RELEASE": "-O1 -D_GLIBCXX_ASSERTIONS",
            "CMAKE_CXX_COMPILER_LAUNCHER": shutil.which("ccache") or "",
            "CMAKE_LIBRARY_OUTPUT_DIRECTORY": self._root / "src/plait",
            "Python_EXECUTABLE": sys.executable,
            "nanobind_DIR": nanobind.cmake_dir(),
        }
        defined = [f"-D{name}={value}" for name, value in options.items()]
        self._cmake("-S", self._root, "-B", self._build, "-G", "Ninja", *defined)

    def first_failure(self, schedules):
        """Builds it, and returns the campaign's line about that seed, or None."""
        self._cmake("--build", self._build, "--parallel", os.cpu_count())
        # Without site-packages' own set-up, in which an editable install would bring the original.
        paths = [self._root / "src", self._root, *sys.path]
        command = f"-SBm tests.campaign --jobs 1 --first-failure --schedules {schedules}"
        done = subprocess.run(
            [sys.executable, *command.split()],
            cwd=self._root,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))},
            capture_output=True,
            text=True,
        )
        failure = re.match(r"seed \d+: .*", done.stdout)
        if done.returncode and not failure:
            sys.exit(f"the campaign did not run:\n{done.stderr}")
        return failure and failure[0]

    def first_failure_with(self, bug, schedules):
        path = self._root / bug.path
        original = path.read_text()
        try:
            path.write_text(bug.planted_in(original))
            return self.first_failure(schedules)
        finally:
            path.write_text(original)

    def _cmake(self, *arguments):
        done = subprocess.run(
            ["cmake", *map(str, arguments)],
            env=os.environ | {"CCACHE_BASEDIR": str(self._root.parent)},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            sys.exit(f"the build failed:\n{done.stdout}{done.stderr}")


def main():
    parser = argparse.ArgumentParser("python -m tests.campaign.plant", description=__doc__)
    parser.add_argument("words", nargs="*", help="only bugs with one of these in their name")
    parser.add_argument("--schedules", type=int, default=3000, help="the most for each bug (3000)")
    options = parser.parse_args()
    bugs = [bug for bug in BUGS if any(word in bug.name for word in options.words or [""])]
    if not bugs:
        parser.error("no bug has such a name")
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        copy = Copy(Path(folder))
        if failure := copy.first_failure(_CLEAN_SCHEDULES):
            sys.exit(f"it fails with no bug planted: {failure}")
        for bug in bugs:
            failure = copy.first_failure_with(bug, options.schedules)
            missed += not failure
            print(f"{bug.name}\n    {failure or 'MISSED'}", flush=True)
    print(f"{len(bugs) - missed} of {len(bugs)} caught")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
