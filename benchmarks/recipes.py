"""Run the recipes whose results the docs show, and keep those results in docs/results/.

    python benchmarks/recipes.py [NAME...] [--out exp]

Then ``python docs/tables.py`` brings the pages up to date.
"""

import argparse
import json
import shlex
import subprocess
import sys
from pathlib import Path

RESULTS = Path(__file__).resolve().parents[1] / "docs" / "results"
PATH_MODELS = "trajectory,trajectory+full,arhmm,lds"
RUNS = {
    "demo": "demo",
    "fsdd": "fsdd --systems hmm,trajectory,lds,hmm-statics,hmm+sat",
    "fsdd-speakers": "fsdd --set split=speakers"
    " --systems hmm,trajectory,arhmm,lds,hmm-statics,hmm+sat",
    "an4": f"an4 --systems hmm,{PATH_MODELS},hmm-statics,hmm+sat,hybrid,combined"
    " --set combine=hmm,hybrid",
    "arctic": f"arctic --systems hmm,hmm+z,{PATH_MODELS},hmm-statics,hybrid",
    "arctic-combined": "arctic --systems hmm,combined"
    " --set combine=hmm+mmi,trajectory+full,trajectory+mmi,lds",
    "arctic-network": "arctic --systems hybrid,combined --set combine=hybrid,trajectory+full",
    "arctic-size": "arctic --systems hmm,trajectory --vary gaussians=1000,2000,3500,5000,8000",
    "librispeech": "librispeech --systems hmm,trajectory,trajectory+full,lds,hmm+sat,hybrid",
    "librispeech-ml": "librispeech --systems hmm+sat --set hmm+sat.mmi_iter=0",
    "synthesis": "synthesis",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(RUNS), help=", ".join(RUNS))
    parser.add_argument("--out", type=Path, default=Path("exp"))
    arguments = parser.parse_args()
    for name in arguments.names:
        folder = arguments.out / name
        command = [sys.executable, "-m", "deltaspeech", "run", *shlex.split(RUNS[name])]
        subprocess.run([*command, "--jobs", "1", "--out", str(folder)], check=True)
        keep(name, folder)


def keep(name: str, folder: Path) -> None:
    path = folder / ("sweep.json" if "--vary" in RUNS[name] else "results.json")
    results = json.loads(path.read_text(encoding="utf-8"))
    results["command"] = f"deltaspeech run {RUNS[name]}"
    (RESULTS / f"{name}.json").write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
