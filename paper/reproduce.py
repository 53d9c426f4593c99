"""Run the benchmarks that the paper needs, draw its figures and tables, and compile the PDF."""

import argparse
import importlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import pandas as pd
import typst
from page import Page

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
STORED_RESULTS = ROOT / "benchmarks" / "results"
PRESENTERS = sorted(path.stem for path in (HERE / "presenters").glob("[a-z]*.py"))


def read_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few repeats, to check that it runs")
    parser.add_argument("--only", nargs="*", choices=PRESENTERS, help="measure only for these")
    parser.add_argument("--output", type=Path, help="paper/, or build/paper with --quick")
    parser.add_argument("--workers", type=int, default=min(8, os.cpu_count()), help="run at once")
    parser.add_argument("--checkpoint", type=Path, help="where to note the finished benchmarks")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    default = ROOT / "build" / "paper" if arguments.quick else HERE
    arguments.output = (arguments.output or default).resolve()
    return arguments


def copy_sources(output):
    """Typst reads nothing outside its root."""
    for folder in ("sections", "sources"):
        shutil.rmtree(output / folder, ignore_errors=True)
        shutil.copytree(HERE / folder, output / folder)
    for path in HERE.glob("*.typ"):
        shutil.copy(path, output)


def run(command, results):
    """Whether the benchmark succeeded. Several run at once, so each keeps to one BLAS thread."""
    script, *options = shlex.split(command)
    line = [sys.executable, ROOT / "benchmarks" / script, *options, "--output", results]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run(line, cwd=ROOT, env=environment).returncode == 0


def measure(commands, results, journal, workers):
    """Run each command that the journal lacks. The journal goes once they have all finished."""
    journal.touch()
    finished, start = journal.read_text(encoding="utf-8").splitlines(), time.perf_counter()
    left = [command for command in commands if command not in finished]
    print(f"{len(left)} of {len(commands)} benchmarks are left to run", flush=True)
    failed, pool = [], ThreadPoolExecutor(workers)
    try:
        jobs = {pool.submit(run, command, results): command for command in left}
        for job in as_completed(jobs):
            if job.result():
                with journal.open("a", encoding="utf-8") as file:
                    print(jobs[job], file=file)
            else:
                failed.append(jobs[job])
    finally:
        pool.shutdown(cancel_futures=True)
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}. Run this again to resume with them.")
    journal.unlink()
    print(f"Measured in {(time.perf_counter() - start) / 60:.1f} minutes", flush=True)


def compile_paper(presenters, results, output, is_quick):
    def read(name):
        fresh = results / f"{name}.csv"
        return pd.read_csv(fresh if fresh.exists() else STORED_RESULTS / fresh.name)

    page = Page(output / "figures")
    for presenter in presenters:
        presenter.present(read, page)
    contents = {"facts": page.facts, "tables": page.tables, "quick": is_quick}
    for folder in ("sections", "sources"):
        contents[folder] = sorted(f"{folder}/{path.name}" for path in (HERE / folder).iterdir())
    (output / "contents.json").write_text(json.dumps(contents), encoding="utf-8")
    pdf = output / "bayeskme.pdf"
    typst.compile(output / "main.typ", output=pdf, root=output, ignore_system_fonts=True)
    print(f"Wrote {pdf}")


def main():
    arguments = read_arguments()
    output = arguments.output
    if arguments.quick and output == HERE:
        sys.exit("A quick build would overwrite the stored results. Give it another --output.")
    results = STORED_RESULTS if output == HERE else output / "results"
    results.mkdir(parents=True, exist_ok=True)
    if output != HERE:
        copy_sources(output)
    # The presenters share their summaries with the manual.
    sys.path.append(str(STORED_RESULTS.parent))
    presenters = {name: importlib.import_module(f"presenters.{name}") for name in PRESENTERS}
    chosen = [
        presenters[name] for name in PRESENTERS if arguments.only is None or name in arguments.only
    ]
    listed = (each.QUICK if arguments.quick else each.COMMANDS for each in chosen)
    if commands := [f"{command} --seed {arguments.seed}" for own in listed for command in own]:
        checkpoint = arguments.checkpoint or output
        checkpoint.mkdir(parents=True, exist_ok=True)
        measure(commands, results, checkpoint / "finished.txt", arguments.workers)
    compile_paper(presenters.values(), results, output, arguments.quick)


if __name__ == "__main__":
    main()
