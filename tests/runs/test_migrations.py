import pytest

from reservoir_ebm.runs.migrations import with_its_defaults


def joined(bias):
    kinds = ("EchoStateNetwork", "LiquidStateMachine")
    members = [
        {"_target_": f"reservoir_ebm.reservoirs.{kind}", "bias": value}
        for kind, value in zip(kinds, bias, strict=True)
    ]
    return {"reservoir": {"members": members}}


@pytest.mark.parametrize(
    ("version", "wanted", "restored"),
    [("unrecorded", 2, 0.5), ("unrecorded, 0.2.0", 2, 0.5), ("unrecorded", 3, 3), ("0.2.0", 2, 2)],
)
def test_only_a_changed_default_is_restored_however_deep_it_lies(version, wanted, restored):
    record = {"config": joined([0.5, 0.5]), "provenance": {"version": version}}
    assert with_its_defaults(joined([wanted, wanted]), record) == joined([wanted, restored])
