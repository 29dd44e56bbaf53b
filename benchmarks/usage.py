"""What a Python process costs, start-up included: its time and its peak memory."""

import json
import subprocess
import sys
import time
from typing import Any, NamedTuple

# A child's peak memory starts at its parent's, so a small process stands between.
_BETWEEN = """
import json, resource, subprocess, sys
for name, cap in json.loads(sys.argv[1]).items():
    resource.setrlimit(getattr(resource, name), (cap, cap))
status = subprocess.run([sys.executable, *sys.argv[2:]]).returncode
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print("\\0", status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Usage(NamedTuple):
    status: int
    output: str
    messages: str  # from stderr
    cpu: float  # seconds
    wall: float
    megabytes: float


def usage_of(*arguments: object, caps: dict[str, int] | None = None, **options: Any) -> Usage:
    """Run ``python ARGUMENTS``. `caps` are resource limits by name; `options` are subprocess's."""
    command = [sys.executable, "-c", _BETWEEN, json.dumps(caps or {}), *map(str, arguments)]
    start = time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True, check=True, **options)
    output, _, report = done.stdout.rpartition("\0")
    (status, cpu, peak), wall = report.split(), time.monotonic() - start
    megabytes = int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Usage(int(status), output, done.stderr, float(cpu), wall, megabytes)


def command_usage(*arguments: object, **options: Any) -> Usage:
    """Run ``deltaspeech ARGUMENTS``, and stop with its messages if it fails."""
    usage = usage_of("-m", "deltaspeech", *arguments, **options)
    if usage.status:
        sys.exit(usage.messages)
    return usage
