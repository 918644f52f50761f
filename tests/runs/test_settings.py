import pytest

from reservoir_ebm.runs.settings import changes

STORED = {"seed": 0, "callbacks": {}, "head": {"rank": 4}, "trainer": {"max_epochs": 2}}


@pytest.mark.parametrize(
    ("other", "asked", "changed"),
    [
        ({"threads": 2, "trainer": {"max_epochs": 3, "devices": 2}}, None, []),
        ({"seed": 1, "trainer": {"max_epochs": 1}}, [], ["seed", "trainer.max_epochs"]),
        ({"head": {"rank": 4, "new": 1}}, None, ["head.new"]),
        ({"head": {"rank": 4, "new": 1}, "section": {"new": 1}}, ["head"], []),
        ({"head": {"rank": 4, "new": 1}}, ["head.new"], ["head.new"]),
        ({"callbacks": {"stop": 3}}, [], ["callbacks", "callbacks.stop"]),
    ],
)
def test_only_a_later_releases_additions_and_free_settings_may_differ(other, asked, changed):
    assert changes(STORED, STORED | other, asked) == changed
