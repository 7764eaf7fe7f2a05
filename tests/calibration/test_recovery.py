"""A quick slice of the study of calibrators."""

import pytest
from calibration_support import SERVES
from studies.calibrators import RECOVERIES


@pytest.mark.parametrize("case", RECOVERIES, ids=lambda one: f"{one.name}, {one.task}")
def test_a_calibrator_undoes_its_own_distortion_and_spares_calibrated_scores(case):
    for truth in case.truths:
        before, after, error = case.measure(truth, 1000, trials=8)
        assert case.is_within_limit(1000, after, error), f"{truth}: {after} ± {error}"
        assert truth == "calibrated" or after < before / 3


def test_the_study_has_every_calibrator():
    assert {one.family for one in RECOVERIES} == set(SERVES) - {"none"}
