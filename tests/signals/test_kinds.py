import pytest

from reservoir_ebm.signals.kinds import is_impersonal, kind_of


@pytest.mark.parametrize(
    ("name", "unit", "kind"),
    [
        ("MLII", "mV", "ecg"),
        ("EKG - ERS100C", "", "ecg"),
        ("PLETH", "", "ppg"),
        ("ABP", "mmHg", "pressure"),
        ("Breath", "V", "respiration"),
        ("EEG Fp1", "uV", "eeg"),
        ("ECG quality", "", "other"),
        ("ECG_upper", "", "other"),
        ("II", "bpm", "other"),
        ("CH2", "mV", None),
    ],
)
def test_a_name_and_a_unit_give_a_kind(name, unit, kind):
    assert kind_of(name, unit) == kind


def test_a_name_is_impersonal_only_if_it_says_what_the_channel_is_and_no_more():
    plain = ["ECG2", "aVF", "MLII", "V5", "Lead II", "EXG Channel 0", "A0", "column 2", "心电图"]
    personal = ["ECG Li", "ECG J D", "ECG 2-4-61", "ECG 004711", "王小明心电图", "Doe", ""]
    assert [name for name in plain + personal if is_impersonal(name)] == plain
