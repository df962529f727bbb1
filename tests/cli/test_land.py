import pytest

from lorenz.cli.land import outcome_of


@pytest.mark.parametrize(
    ("phase", "approved_by", "obstacle", "outcome"),
    [
        ("working", "operator", None, "approved"),  # Its last run is still ending.
        ("working", None, None, "not_landed"),
        ("review", None, None, "not_landed"),
        ("closed", "operator", None, "not_landed"),
        ("landed", "operator", "its issue could not be moved", "landed"),
    ],
)
def test_the_wait_ends_when_a_task_is_no_longer_on_its_way(phase, approved_by, obstacle, outcome):
    task = {"phase": phase, "approved_by": approved_by, "obstacle": obstacle, "detail": "", "landed": None}
    assert outcome_of(task)["outcome"] == outcome
