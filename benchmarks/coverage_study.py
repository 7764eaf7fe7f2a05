"""Simulate how often each method's intervals and sets hold the truth.

Usage: python benchmarks/coverage_study.py [words that a study's name must hold]

With no words, it also rewrites the tables of docs/coverage.md.
"""

import sys
from itertools import groupby
from pathlib import Path

import joblib
import studies
from harness import listed, table_head, table_row
from simulation import LEVELS, Finding, run_study

PAGE = Path(__file__).parents[1] / "docs" / "coverage.md"
MARKER = "<!-- The rest of this page is written by benchmarks/coverage_study.py. -->\n"


def row(finding: Finding) -> str:
    study = finding.study
    figures = [
        cell
        for coverage, error, width in zip(
            finding.coverage, finding.error, finding.width, strict=True
        )
        for cell in (f"{100 * coverage:.1f} ± {100 * error:.1f}", f"{width:.3g}")
    ]
    promise = "none" if study.promise is None else study.promise.text
    verdict = promise if finding.keeps_promise() else f"**missed**: {promise}"
    return table_row(study.method, study.data, study.n, study.trials, *figures, verdict)


def main(words: list[str]) -> None:
    def is_wanted(name: str) -> bool:
        return not words or any(word in name for word in words)

    chosen = [
        one
        for one in listed(studies, "STUDIES")
        if is_wanted(f"{one.section} {one.method} {one.data}")
    ]
    findings = joblib.Parallel(n_jobs=-1, batch_size=1)(
        joblib.delayed(run_study)(one, one.trials) for one in chosen
    )
    figures = [name for level in LEVELS for name in (f"Coverage at {level:.0%}", "Width")]
    lines = []
    for section, group in groupby(findings, lambda finding: finding.study.section):
        lines += [
            f"\n## {section}\n",
            table_head("Method", "Data", "n", "Trials", *figures, "Promise"),
        ]
        lines += [row(finding) for finding in group]
    # A module's `REPORTS` are (title, function) pairs, for findings that are not about coverage.
    lines += [
        f"\n## {title}\n\n{report()}"
        for title, report in listed(studies, "REPORTS")
        if is_wanted(title)
    ]
    text = "\n".join(lines) + "\n"
    print(text)
    if not words:
        introduction = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
        PAGE.write_text(introduction + MARKER + text, encoding="utf-8")
    sys.exit(not all(finding.keeps_promise() for finding in findings))


if __name__ == "__main__":
    main(sys.argv[1:])
