"""What `run --tune` gains on the corpus's slow kernels, as a table in Markdown. It needs a GPU.

python benchmarks/tuning.py CORPUS [--keep FOLDER]

It tunes run_drafts.py, applies each printed diff to a copy, times that with `do_bench`, and tunes it again.
Exits with 1 unless:
- rms_fwd, swiglu, emb_bwd and gelu64 come within 15% of their best forms in time_drafts.py;
- rms_bwd, int4_mm and xent gain, and the spilling matmul of run_kernels.py gains 10 times;
- each edited kernel is within 10% of the printed time or range, and none of those four gets further advice.
"""

import argparse
import contextlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tritonparse.summary.run import SUMMARY_FILE, from_json

AS_GOOD_AS_BY_HAND = ("rms_fwd", "swiglu", "emb_bwd", "gelu64")
FASTER = ("rms_bwd", "int4_mm", "xent")
OF_THE_BEST, OF_THE_PRINTED, SPILL_GAIN = 0.15, 0.1, 10
TIME_EACH = """
import json, run_drafts, triton.testing
times = {name: triton.testing.do_bench(f, return_mode="median") for name, f in run_drafts.DRAFT.items()}
print(json.dumps({name: milliseconds / 1e3 for name, milliseconds in times.items()}))
"""


def python(folder, *arguments):
    return subprocess.check_output([sys.executable, *arguments], cwd=folder, text=True)


def tune(folder, name, *program):
    """Each variant that was launched, with its kernel's name and its best trial."""
    python(folder, "-m", "tritonparse", "run", "--tune", "--trace-dir", f"{name}-trace", "-o", name, *program)
    run = from_json((folder / name / SUMMARY_FILE).read_bytes())
    return [(kernel.name, each, each.trials.best_trial) for kernel, each in run.variants() if each.trials]


def apply(trials):
    edits = [edit for trial in trials if trial for edit in trial.edits]
    for edit in sorted(edits, key=lambda each: -each.before.start_line):
        path, first = Path(edit.before.file_path), edit.before.start_line - 1
        lines, old = path.read_text().split("\n"), edit.before.code.split("\n")
        assert lines[first : first + len(old)] == old
        lines[first : first + len(old)] = edit.after.code.split("\n")
        path.write_text("\n".join(lines))


def best_by_hand(folder):
    """time_drafts.py prints each draft, and then its improvements."""
    parts = re.split(r"^(\w+) draft", python(folder, "time_drafts.py"), flags=re.MULTILINE)
    times = ([float(each) / 1e6 for each in re.findall(r"([\d.]+) us", part)] for part in parts[2::2])
    return {name.replace("int4", "int4_mm"): min(each) for name, each in zip(parts[1::2], times, strict=True)}


def measure(folder):
    """Prints the table, and yields each target that is missed."""
    by_hand = best_by_hand(folder)
    best = {name: trial for name, _, trial in tune(folder, "drafts", "run_drafts.py")}
    apply(best.values())
    edited = json.loads(python(folder, "-c", TIME_EACH))
    again = {name: trial for name, _, trial in tune(folder, "edited", "run_drafts.py")}
    print("| Kernel | Change | Printed, µs | Once edited, µs | Best in time_drafts.py, µs |")
    print("|---|---|--:|--:|--:|")
    for name, trial in best.items():
        print(f"| `{name}` | {describe(trial)} | {edited[name] * 1e6:.0f} | {by_hand[name] * 1e6:.0f} |")
        if trial is None:
            yield from [f"{name} gains nothing"] * (name in (*FASTER, *AS_GOOD_AS_BY_HAND))
            continue
        least, most = trial.range_after or (trial.seconds_after, trial.seconds_after)
        if not (1 - OF_THE_PRINTED) * least <= edited[name] <= (1 + OF_THE_PRINTED) * most:
            yield f"{name} does not take the printed time"
        if name in AS_GOOD_AS_BY_HAND and trial.seconds_after > (1 + OF_THE_BEST) * by_hand[name]:
            yield f"{name} is not within {OF_THE_BEST:.0%} of its best form"
        if name in AS_GOOD_AS_BY_HAND and again[name]:
            yield f"{name} gets further advice: {again[name].change}"
    tuned = tune(folder, "after", "run_kernels.py", "after")
    (trial,) = (trial for name, each, trial in tuned if name == "matmul_kernel" and each.spill_bytes)
    print(f"| `matmul_kernel`, which spills | {describe(trial)} | | |")
    if trial is None or trial.seconds_before < SPILL_GAIN * trial.seconds_after:
        yield f"the spilling matmul gains less than {SPILL_GAIN} times"


def describe(trial):
    if trial is None:
        return "none is faster | "
    spread = (
        " ({:.0f} to {:.0f})".format(*(each * 1e6 for each in trial.range_after)) if trial.range_after else ""
    )
    return f"`{trial.change}` | {trial.seconds_before * 1e6:.0f} → {trial.seconds_after * 1e6:.0f}{spread}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", metavar="CORPUS", type=Path)
    parser.add_argument("--keep", metavar="FOLDER", type=Path, help="a new folder for the traces and reports")
    arguments = parser.parse_args()
    with (
        contextlib.nullcontext(arguments.keep) if arguments.keep else tempfile.TemporaryDirectory() as scratch
    ):
        folder = Path(scratch)
        folder.mkdir(exist_ok=not arguments.keep)
        for source in (arguments.corpus / "sources").glob("*.py"):
            shutil.copyfile(source, folder / source.name)
        missed = list(measure(folder))
    print("", *(f"Missed: {each}." for each in missed), sep="\n")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
