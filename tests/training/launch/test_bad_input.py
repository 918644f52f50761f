import numpy as np
import pytest
import torch


@pytest.fixture(scope="module")
def records(tmp_path_factory, save_record, heartbeat):
    folder = tmp_path_factory.mktemp("records")
    save_record(folder / "good", heartbeat[:21600])
    save_record(folder / "short", heartbeat[:900])
    save_record(folder / "flat", np.zeros(21600))
    np.save(folder / "bare.npy", heartbeat[:21600])
    return folder


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("data=wfdb", "data.records has no value"),
        ("data=wfdb data.records=bare.npy", "give the rate with data.fs"),
        ("data=wfdb data.records=100", "the record 100 does not exist"),
        ("data=wfdb data.records=good data.lead=V5", "has no lead 'V5'; its leads are II"),
        ("data=wfdb data.records=short", "record short is too short to split"),
        ("data=wfdb data.records=flat", "no beats were found in the train part of record flat"),
        ("gap=61", "gap=61 does not fit the training window of 64 samples"),
        ("gap=0.1", "gap is 0.1; give a whole number of samples"),
        ("seed=-1", "seed is -1"),
        ("data.seconds=-5", "data.seconds is -5"),
        ("sampler.stride=0", "sampler.stride is 0"),
        ("split.by=record", "needs three patients, but has 1"),
        ("split.train_minutes=0", "split.train_minutes is 0"),
        ("model=esn_relu", "Could not find 'model/esn_relu'"),
        ("+reservoir.colour=red", "unexpected keyword argument 'colour'"),
        ("logger=false", "as in logger=none"),
        ("lr=5", "nothing reads the setting lr"),
        ("+lr=5", "nothing reads the setting lr; did you mean optimizer.lr?"),
        ("++ckpt_path=x", "nothing reads the setting ckpt_path"),
        ("+preset.esn.units=5", "nothing reads the setting preset.esn.units"),
        ("+calibration.colour=red", "unexpected keyword argument 'colour'"),
        ("+split.colour=red", "unexpected keyword argument 'colour'"),
        ("+optimizer.colour=red", "unexpected keyword argument 'colour'"),
        ("+callbacks.patience=3", "each entry of callbacks needs a name"),
        ("+trainer.precision=64", "trainer.precision is 64-true"),
        ("+trainer.enable_checkpointing=false", "a run needs trainer.enable_checkpointing"),
        ("trainer.devices=2", "several devices need trainer=ddp"),
        pytest.param(
            "trainer=gpu",
            "CUDAAccelerator",
            marks=pytest.mark.skipif(torch.accelerator.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_bad_input_gets_one_message_that_names_the_cause(
    train, records, tmp_path, monkeypatch, line, cause
):
    monkeypatch.chdir(records)
    status = train(tmp_path, line).status
    assert status.startswith("Error: ")
    assert cause in status
    assert status.count("Error") == 1
    assert not (tmp_path / "metrics.json").exists()


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("kind", ["corrupt", "foreign", "code"])
def test_a_run_does_not_resume_from_a_bad_checkpoint(train, tmp_path, kind):
    last = tmp_path / "checkpoints" / "last.ckpt"
    last.parent.mkdir()
    torch.save({"state_dict": Touch(tmp_path / "ran") if kind == "code" else {}}, last)
    if kind == "corrupt":
        last.write_bytes(last.read_bytes()[:200])
    before = last.read_bytes()
    status = train(tmp_path).status
    assert status.startswith(f"Error: {last} is")
    assert "not a reservoir_ebm checkpoint" in status
    assert last.read_bytes() == before
    assert not (tmp_path / "ran").exists()
