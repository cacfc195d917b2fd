"""Fuzz the parsers under the sanitizers. Called by ./dev fuzz, and briefly by ./dev test."""

import argparse
import os
import re
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from fuzz.seeds import TARGETS

CASES = Path(__file__).parent / "cases"  # earlier findings, by target
LIMITS = ("-max_len=16384", "-timeout=20", "-malloc_limit_mb=512", "-rss_limit_mb=2048")


def children_cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def fuzz(target, fuzzer, folder, minutes):
    """Whether nothing was found. The corpus of a long run is kept for the next."""
    folder = folder / target
    if minutes is None:
        shutil.rmtree(folder, ignore_errors=True)
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[target]()):
        (corpus / f"seed-{number}").write_bytes(seed)
    command = [fuzzer, corpus, *CASES.glob(target), *LIMITS, "-print_final_stats=1"]
    command += ["-print_funcs=0"]
    command += [f"-artifact_prefix={folder}/"]
    environment = os.environ | {"STOKER_FUZZ": target, "UBSAN_OPTIONS": "print_stacktrace=1"}
    start, spent, inputs = children_cpu_seconds(), 0, 0
    # A busy machine gives fewer CPU-seconds than libFuzzer's clock counts.
    while inputs == 0 or spent < 60 * (minutes or 0):
        length = ["-seed=1", "-runs=3000"]
        if minutes:
            length = [f"-max_total_time={round(60 * minutes - spent) + 1}"]
        done = subprocess.run(
            command + length,
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=60 * (minutes or 0) + 120,
        )
        spent = children_cpu_seconds() - start
        (folder / "log").write_text(done.stderr)
        if done.returncode != 0:
            report = [line for line in done.stderr.splitlines() if not re.match(r"#\d+\t", line)]
            print(*report[-100:], f"{target}: FAILED after {spent:.0f} CPU-seconds", sep="\n")
            return False
        inputs += int(re.findall(r"number_of_executed_units: (\d+)", done.stderr)[-1])
    edges = re.findall(r"cov: (\d+)", done.stderr)[-1]
    print(f"{target}: {inputs:,} inputs in {spent:.0f} CPU-seconds, {edges} edges", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", choices=TARGETS, help="default: all")
    parser.add_argument("--minutes", type=float, default=10, help="of CPU, for each target")
    parser.add_argument(
        "--short", action="store_true", help="a few seconds each, with a fixed seed"
    )
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    work = partial(
        fuzz,
        fuzzer=arguments.build / "asan/bin/fuzzer",
        folder=arguments.build / ("fuzz-short" if arguments.short else "fuzz"),
        minutes=None if arguments.short else arguments.minutes,
    )
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(work, arguments.targets or TARGETS))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
