"""Time each job beside its fastest peer, check that the answers agree, and print the ratios.

Usage: python benchmarks/run.py [job numbers]
"""

import sys
from functools import partial

import jobs
from harness import LIBRARIES, Job, best_time, listed, peak_megabytes, table_head, table_row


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
    return table_row(*cells)


def main(numbers: list[int]) -> None:
    print(
        table_head(
            "#", "Job", "Peer", "Peer's time", "pandas", "polars", "Target", "Our peak memory"
        )
    )
    for job in sorted(listed(jobs, "JOBS"), key=lambda job: job.number):
        if not numbers or job.number in numbers:
            print(measure(job), flush=True)


if __name__ == "__main__":
    main([int(argument) for argument in sys.argv[1:]])
