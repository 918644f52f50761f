from pathlib import Path

import numpy as np
import pytest

from reservoir_ebm.datasets.listings import record_paths
from reservoir_ebm.errors import InputError


@pytest.fixture
def listed(tmp_path):
    (tmp_path / "db").mkdir()
    for name in ("db/100.hea", "db/Zoë Müller.csv"):
        (tmp_path / name).write_text("")
    return [tmp_path / "db/100", tmp_path / "db/Zoë Müller.csv"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("db/100\ndb/Zoë Müller.csv", "utf-8"),
        ("db/100\r\ndb/Zoë Müller.csv\r\n", "utf-8-sig"),
        ("db\\100\r\ndb\\Zoë Müller.csv\r\n", "utf-16"),
        ("db/100\rdb/Zoë Müller.csv\r", "cp1252"),
        ('# two records\n\n db/100\t\n"db/Zoë Müller.csv"\xa0\n\n', "utf-8"),
    ],
)
def test_a_listing_is_read_however_it_was_saved(listed, tmp_path, text, encoding):
    (tmp_path / "list.txt").write_bytes(text.encode(encoding))
    assert record_paths(tmp_path / "list.txt") == listed


def test_records_are_named_by_folder_listing_number_or_path(listed, tmp_path, monkeypatch):
    (tmp_path / "RECORDS").write_text("db/\n")
    found = [listed[0].with_suffix(".hea"), listed[1]]
    assert record_paths(tmp_path / "db") == record_paths(tmp_path / "RECORDS") == found
    monkeypatch.chdir(tmp_path / "db")
    assert record_paths([100, listed[1]]) == [Path("100"), listed[1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("db/100\n\ndb/101\n", "101 does not exist; see line 3 of"),
        ("".join(f"moved/{n}\n" for n in range(300)), "does not exist; see line 1 of"),
        ("x" * 5000, "does not exist; see line 1 of"),
        ("# nothing\n", "holds no records"),
    ],
    ids=["missing", "all missing", "long", "empty"],
)
def test_a_bad_listing_names_its_line(listed, tmp_path, text, cause):
    (tmp_path / "list.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        record_paths(tmp_path / "list.txt")


def test_a_text_file_of_samples_is_a_record_and_not_a_listing(heartbeat, tmp_path):
    np.savetxt(tmp_path / "ecg.txt", heartbeat[:3600], "%.3f", header="ECG", comments="")
    assert record_paths(tmp_path / "ecg.txt") == [tmp_path / "ecg.txt"]
