import pytest

from reservoir_ebm.recordings.folders import is_prose

NOTES = [
    "Call Bob",
    "1. Patient moved at 10:32\n2. ECG lead II came off\n",
    "Name: Ann\nAge: 54\n2024-03-01\n",
    "患者が動いた。電極が外れた。\n",
    "record,label\nA01,N\nA02,AF\n",
]
BROKEN = [
    "",
    "ecg\n",
    "time,value\n",
    "Patient: Ann Lee\nDevice: Holter\nTime (s)\tECG (mV)\n",
    "nan\n" * 500,
    "Exported by some device\n" + "ecg=512\n" * 500,
    "some words\0\0\x01 in a binary file",
]


@pytest.mark.parametrize("text", NOTES + BROKEN, ids=range(len(NOTES + BROKEN)))
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_notes_are_told_from_a_broken_table(tmp_path, text, encoding):
    (tmp_path / "a.txt").write_text(text, encoding)
    (tmp_path / "a.edf").write_text(text, encoding)
    assert is_prose(tmp_path / "a.txt") == (text in NOTES)
    assert not is_prose(tmp_path / "a.edf")
