"""Running `slideseek` as a user does."""

import csv
import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

SLIDESEEK = Path(sys.executable).with_name("slideseek")


class Command:
    """A mark in its environment finds every process that the command starts, even after their parent dies."""

    def __init__(self, *arguments, env=None, program=SLIDESEEK, output=subprocess.PIPE, **options):
        self._mark = uuid.uuid4().hex
        self.process = subprocess.Popen(
            [program, *map(str, arguments)],
            env=os.environ | {"TEST_MARK": self._mark} | (env or {}),
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
            **options,
        )

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TEST_MARK") == self._mark:
                    found.append(process)
        return found

    def finish(self, status=0):
        output = self.process.communicate(timeout=800)[0]
        assert status is None or self.process.returncode == status, output
        wait_until(lambda: not self.processes(), 40)
        return output


def slideseek(*arguments, status=0, **options):
    output = Command(*arguments, **options).finish(status)
    assert "Traceback" not in output, output
    return output


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


def read_csv(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def cohort_rows(out):
    return {row["id"]: row for row in read_csv(out / "cohort.csv")}
