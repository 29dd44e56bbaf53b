"""Time deltaspeech beside other toolkits, and bring docs/performance.md up to date.

Runs of different parts may go on at the same time, but nothing may run beside `threads`.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks.page import rewrite_pages
from benchmarks.record import PARTS, measure, use_one_thread
from benchmarks.timing import cpu_seconds


def run_apart(part: str) -> None:
    """Run it in a process of its own, so that no part inherits another's threads or heap."""
    with ProcessPoolExecutor(1) as fresh:
        fresh.submit(measure, part).result()


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", default=PARTS, metavar="PART",
        help=f"{', '.join(PARTS)}; or page, to rewrite the page from the kept figures",
    )  # fmt: skip
    parts = parser.parse_args().parts
    if unknown := sorted(set(parts) - {*PARTS, "page"}):
        parser.error(f"no part is called {unknown[0]}; there are {', '.join(PARTS)} and page")
    use_one_thread()
    for part in parts:
        if part != "page":
            print(f"{part} took {cpu_seconds(partial(run_apart, part)):.0f} CPU s", flush=True)
        rewrite_pages()


if __name__ == "__main__":
    main()
