"""Time each job beside its fastest peer, check that the answers agree, and print the ratios.

Usage: python benchmarks/run.py [job numbers]
"""

import importlib
import pkgutil
import sys
from functools import partial

import jobs
from harness import LIBRARIES, Job, best_time, peak_megabytes


def measure(job: Job) -> str:
    contest = job.prepare()
    peer_seconds, peer_answer = best_time(contest.peer)
    cells = [str(job.number), job.title, job.peer_name, f"{peer_seconds:.3g} s"]
    for build in LIBRARIES.values():
        ours = partial(contest.ours, *(build(frame) for frame in contest.frames))
        seconds, answer = best_time(ours)
        contest.check(answer, peer_answer)
        cells.append(f"{seconds:.3g} s, {peer_seconds / seconds:.1f}×")
    cells += [f"{job.target:g}×", f"{peak_megabytes(ours):.0f} MB"]
    return f"| {' | '.join(cells)} |"


def main(numbers: list[int]) -> None:
    modules = (
        importlib.import_module(f"jobs.{one.name}") for one in pkgutil.iter_modules(jobs.__path__)
    )
    everything = sorted(
        (job for module in modules for job in module.JOBS), key=lambda job: job.number
    )
    print("| # | Job | Peer | Peer's time | pandas | polars | Target | Our peak memory |")
    print("|---" * 8 + "|")
    for job in everything:
        if not numbers or job.number in numbers:
            print(measure(job), flush=True)


if __name__ == "__main__":
    main([int(argument) for argument in sys.argv[1:]])
