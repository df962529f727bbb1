"""Fuzzes the parsers, each in a process of its own. Run it as scripts/fuzz.

Atheris looks for crashes, guided by coverage. Its inputs are too short to show a slow algorithm, so a second pass
stretches the seeds with one repeated piece, and looks for time that grows faster than the text.
"""

import argparse
import json
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path

PIECES = [*" \t\n\r\\'\"`*_~[]()<>{}#-=|:;&$@!.,/a1", "\n\n", "a ", "- ", "{{", "{%", "$(", "<<a ", "<!--", "://"]
ODD_VALUES = [None, True, -1, 0.5, 1e308, 10**19, 10**30, "", "a", "\ud800", [], [[]], [None], {}, {"type": []}]
MEMORY_BYTES = 2 << 30
SLOW_SECONDS = 3


class TooSlow(BaseException):
    pass


class Trial:
    """Runs one target, and reports each place that fails once."""

    def __init__(self, run, seconds):
        self.executions, self.findings = 0, set()
        self._run, self._ends = run, time.process_time() + seconds
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
        signal.signal(signal.SIGVTALRM, self._interrupt)

    def attempt(self, text):
        """Returns the CPU time that it took."""
        if (started := time.process_time()) > self._ends:
            print(f"  {self.executions} executions, {len(self.findings)} findings", flush=True)
            os._exit(bool(self.findings))  # libFuzzer has no way to stop after some CPU time.
        self.executions += 1
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, SLOW_SECONDS)
            self._run(text)
        except (Exception, TooSlow) as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame for frame in frames if "site-packages" not in frame.filename and frame.filename != __file__]
            self.report(f"{type(error).__name__} at {Path(ours[-1].filename).name}:{ours[-1].lineno}", text)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        return time.process_time() - started

    def report(self, finding, text):
        if finding not in self.findings:
            self.findings.add(finding)
            with tempfile.NamedTemporaryFile("wb", prefix="lorenz-finding-", delete=False) as file:
                file.write(text.encode())
            print(f"  {finding}: {file.name} {text[:120]!r}", flush=True)

    def _interrupt(self, *_):
        raise TooSlow


def reshaped(value, chance):
    """A JSON value with one part of another type, which changes of bytes seldom achieve."""
    if not value or not isinstance(value, (dict, list)) or chance.random() < 0.15:
        return chance.choice(ODD_VALUES)
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = reshaped(value[key], chance)
    return value


def find_crashes(name, seconds, corpus):
    import atheris

    with atheris.instrument_imports(include=["actors", "lorenz"]):
        from tests.support.fuzz_targets import TARGETS

    def mutate(data, max_size, seed):
        if seed % 2:
            with suppress(ValueError, RecursionError):
                return json.dumps(reshaped(json.loads(data), random.Random(seed))).encode()[:max_size]
        return atheris.Mutate(data, max_size)

    for number, seed in enumerate(TARGETS[name].seeds):
        Path(corpus, str(number)).write_text(seed)
    trial = Trial(TARGETS[name].run, seconds)
    flags = [name, corpus, "-verbosity=0", "-max_len=8192", "-len_control=0", f"-artifact_prefix={corpus}/"]
    atheris.Setup(flags, lambda data: trial.attempt(data.decode(errors="replace")) and None, custom_mutator=mutate)
    atheris.Fuzz()


def find_slowness(name, seconds, _corpus):
    from tests.support.fuzz_targets import TARGETS

    trial = Trial(TARGETS[name].run, seconds)
    while True:
        seed = random.choice(TARGETS[name].seeds)
        at = random.randrange(len(seed))
        piece = random.choice([random.choice(PIECES), seed[at : at + random.randint(1, 12)]])
        end = random.choice([seed[at:], "x"])
        short, long = (seed[:at] + piece * (size // len(piece)) + end for size in (10_000, 40_000))
        if (first := trial.attempt(short)) > 0.03 and (second := trial.attempt(long)) > 10 * first:
            trial.report(f"super-linear in {piece!r}", long)
            print(f"    {first:.2f} s for 10 kB, {second:.2f} s for 40 kB", flush=True)


PASSES = {"crashes": find_crashes, "slowness": find_slowness}


def main():
    parser = argparse.ArgumentParser(prog="scripts/fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help="functions of tests/support/fuzz_targets.py; by default all")
    parser.add_argument("--seconds", type=float, default=30, help="of CPU, for each target and pass")
    parser.add_argument("--only", choices=PASSES)
    parser.add_argument("--corpus", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.corpus:
        PASSES[options.only](options.targets[0], options.seconds, options.corpus)
    from tests.support.fuzz_targets import TARGETS

    if unknown := set(options.targets) - TARGETS.keys():
        parser.error(f"no target is named {', '.join(unknown)}; use some of: {', '.join(TARGETS)}")
    failed = False
    for name in options.targets or TARGETS:
        for only in [options.only] if options.only else PASSES:
            print(f"{name}: {only}", flush=True)
            with tempfile.TemporaryDirectory() as corpus:
                flags = [name, f"--only={only}", f"--seconds={options.seconds}", f"--corpus={corpus}"]
                child = subprocess.run([sys.executable, "-m", __spec__.name, *flags], stderr=subprocess.PIPE, text=True)
            failed |= child.returncode != 0
            noise = ("INFO:", "WARNING:")
            sys.stderr.writelines(line for line in child.stderr.splitlines(True) if not line.startswith(noise))
    sys.exit(failed)


if __name__ == "__main__":
    main()
