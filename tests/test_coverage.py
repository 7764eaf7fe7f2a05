"""A quick slice of the coverage study."""

import pytest
import studies
from harness import listed
from simulation import run_study

QUICK = [study for study in listed(studies, "STUDIES") if study.quick_trials]


@pytest.mark.parametrize("study", QUICK, ids=lambda one: f"{one.method}, {one.data}, {one.n}")
def test_each_method_keeps_its_promise(study):
    finding = run_study(study, study.quick_trials)
    assert study.promise is not None
    assert finding.keeps_promise(), f"{finding.coverage} ± {finding.error}"
