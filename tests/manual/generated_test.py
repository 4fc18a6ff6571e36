"""The man page and the bash completion know all that --help knows."""
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

PROGRAM = Path(os.environ["RINGSIDE"])
GENERATED = PROGRAM.parent / "packaging"
# Bash splits the line at "=" and ":" too.
COMPLETE = """. "$0"; COMP_WORDS=(ringside "$@"); COMP_CWORD=$#; _ringside
for word in "${COMPREPLY[@]}"; do printf '%s\\n' "$word"; done"""


def output(*words, **options):
    run = subprocess.run(words, capture_output=True, text=True, **options)
    if run.returncode != 0 or run.stderr:
        raise AssertionError(f"{words} exited with {run.returncode}: {run.stderr}")
    return run.stdout


def listed(heading, *command):
    """The first word of each row under a heading of the help."""
    rows = output(PROGRAM, *command, "--help").split(f"\n{heading}:\n")[1].split("\n\n")[0]
    return [word.rstrip(",") for word in re.findall(r"^  ([-\w]\S*)", rows, re.MULTILINE)]


def complete(line, cwd=None):
    words = line.split(" ")
    return sorted(output("bash", "-uc", COMPLETE, GENERATED / "ringside.bash", *words, cwd=cwd).splitlines())


COMMANDS = listed("Commands")
BENCHMARKS = listed("Benchmarks", "bench")
OPTIONS = {name: listed("Options", *name.split()) for name in COMMANDS + [f"bench {b}" for b in BENCHMARKS]}


class GeneratedTest(unittest.TestCase):
    def test_the_man_page_has_everything_and_no_warning(self):
        page = output("groff", "-man", "-ww", "-Tascii", "-P-cbou", GENERATED / "ringside.1")
        for name in [*OPTIONS, *listed("Only in scenario files"), *set(sum(OPTIONS.values(), []))]:
            self.assertTrue(re.search(rf"^ {{3,7}}{re.escape(name)}\b", page, re.MULTILINE), name)
        self.assertIn(r"\xNN", page)
        self.assertNotIn("@", page)

    def test_every_command_and_option_is_completed(self):
        self.assertIn("kill", COMMANDS)
        self.assertEqual(complete(""), sorted(COMMANDS))
        self.assertEqual(complete("bench "), sorted(BENCHMARKS))
        for name, options in OPTIONS.items():
            self.assertLessEqual(set(options), set(complete(f"{name} -")), name)

    def test_what_is_completed_depends_on_the_place(self):
        cases = {
            "kill --s": ["--silent"],
            "kill l": ["leader"],
            "kill 3 --t": ["--term"],
            "--dir kill sto": ["stop"],
            "-n 3 sto": ["stop"],
            "start --mutex v": ["voting"],
            "start --io =": ["epoll", "uring"],
            "start --io = e": ["epoll"],
            "start --io = epoll --te": ["--temp", "--textbook"],
            "start -n ": [],
            "get k --via le": ["leader"],
            "cut owner : k l": ["leader"],
            "kill owner : l": [],
            "partition 1 2 l": ["leader"],
            "help sto": ["stop"],
            "bench ring --decimal ": ["comma", "point"],
            "run --sim a": ["a b.scenario", "a-folder"],
            "stop --dir a": ["a-folder"],
            "exec -- redis-cl": ["redis-cli"],
            "lock job -- ls a-": ["a-folder"],
            "nonsense -": [],
        }
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "a b.scenario").touch()
            Path(folder, "a-folder").mkdir()
            for line, expected in cases.items():
                self.assertEqual(sorted(set(complete(line, folder))), expected, line)


if __name__ == "__main__":
    unittest.main()
