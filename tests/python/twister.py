#!/usr/bin/env python3
"""Stands in for Zephyr's Twister, and calls a flash command and a console as it does.

Each folder under the test root is a suite. It has a built zephyr.elf, or else its build is taken to have failed.
"""

import argparse
import csv
import json
import os
import pty
import re
import select
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

TIME_LIMIT = 60
STATUSES = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}


def console_text(device: dict[str, str], flash: list[str], build: Path) -> str | None:
    """Reads the console from before the flashing until the verdict. None if the flash command fails."""
    ours, theirs = pty.openpty()
    console = subprocess.Popen(re.split("[, ]", device["serial_pty"]), stdin=theirs, stdout=theirs, stderr=theirs)
    try:
        command = [flash[0], "--build-dir", str(build), "--board-id", device["id"], *flash[1:]]
        if subprocess.run(command, stdout=subprocess.DEVNULL, timeout=TIME_LIMIT, check=False).returncode != 0:
            return None
        text, end = "", time.monotonic() + TIME_LIMIT
        while (
            not re.search(r"PROJECT EXECUTION \w+\s", text)
            and select.select([ours], [], [], max(0, end - time.monotonic()))[0]
        ):
            text += os.read(ours, 4096).decode(errors="replace")
        return text
    finally:
        console.terminate()
        console.wait()


def run_suite(source: Path, device: dict[str, str], flash: list[str], out: Path) -> dict[str, Any]:
    suite: dict[str, Any] = {"name": source.name, "platform": device["platform"], "runnable": True}
    if not (source / "zephyr.elf").exists():
        blocked = [{"identifier": f"{source.name}.test_any", "status": "blocked", "execution_time": "0.00"}]
        return suite | {
            "status": "error",
            "reason": "Build failure",
            "log": "main.c: no such file",
            "testcases": blocked,
        }
    build = out / device["platform"] / source.name
    (build / "zephyr").mkdir(parents=True)
    shutil.copy(source / "zephyr.elf", build / "zephyr")
    text = console_text(device, flash, build)
    if text is None:
        return suite | {"status": "error", "reason": "Device issue (Flash error?)", "testcases": []}
    print(f"{source.name} printed {json.dumps(text)}")
    cases = [
        {"identifier": f"{source.name}.{name}", "status": STATUSES[word], "execution_time": "0.01", "log": log}
        for log, word, name in re.findall(r"(START - .*? (PASS|FAIL|SKIP) - (\w+) in [\d.]+ seconds)", text, re.DOTALL)
    ]
    return suite | {"status": "passed" if "EXECUTION SUCCESSFUL" in text else "failed", "testcases": cases}


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--device-testing", action="store_true", required=True)
    parser.add_argument("--flash-command", required=True)
    for name in ["--hardware-map", "--testsuite-root", "--outdir"]:
        parser.add_argument(name, type=Path, required=True)
    options = parser.parse_args()
    fields = re.findall(r"^[- ] (\w+): (.*)$", options.hardware_map.read_text(), re.MULTILINE)
    device = {key: json.loads(value) for key, value in fields}
    flash = next(csv.reader([options.flash_command]))
    options.outdir.mkdir()
    suites = [run_suite(source, device, flash, options.outdir) for source in sorted(options.testsuite_root.iterdir())]
    (options.outdir / "twister.json").write_text(json.dumps({"environment": {}, "testsuites": suites}))
    return int(any(suite["status"] != "passed" for suite in suites))


if __name__ == "__main__":
    sys.exit(main())
