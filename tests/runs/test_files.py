from reservoir_ebm.runs.files import read_json, write_json


def test_an_undefined_metric_is_null_in_strict_json(tmp_path):
    write_json(tmp_path / "metrics.json", {"auroc": float("nan")})
    assert read_json(tmp_path / "metrics.json") == {"format": 1, "auroc": None}
