"""Real DeepSpeed ZeRO-3 on CPU ranks."""

import json
import shutil
import socket
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file

from slideseek.configs.errors import InputError
from slideseek.configs.models import ModelSettings
from slideseek.configs.training import TrainSettings
from slideseek.flows.registry import localised
from slideseek.flows.tracking import store
from slideseek.models.interface import Request, user
from slideseek.models.local import LocalModel
from slideseek.models.pictures import load_picture, open_rgb
from slideseek.tasks.dataset import read_samples
from slideseek.tasks.training.job import TrainJob
from slideseek.tasks.training.launching import read_log, run_ranks
from slideseek.tasks.training.preparation import Prepared, prepare
from slideseek.tasks.training.verification import verify
from tests.support.commands import Command, slideseek, wait_until
from tests.support.tiny_models import COLOURS

STAGE = {"learning_rate": 1e-2, "adapter_learning_rate": 1e-2, "batch_size": 5}


@pytest.fixture
def train(parts, processor, data, tmp_path):
    def run(**changes):
        settings = TrainSettings.checked({"model": parts, "stage1": STAGE, "stage2": STAGE} | changes)
        job = TrainJob(settings=settings, out=tmp_path, key="test")
        job.work.mkdir(parents=True)
        prepare(read_samples(data), processor, settings, job.prepared, tmp_path / "left_out.csv")
        read_log(job)
        log = list(run_ranks(job))
        verify(job)
        return job, log

    return run


def changed_parts(before, after):
    return {
        name.split(".")[0] for name, weight in after.items() if not torch.equal(weight, before[name].to(weight.dtype))
    }


def test_two_ranks_with_packing_give_the_plain_loops_gradients(train, model, processor):
    # With an epsilon this large, Adam's first step is the gradient times a constant.
    linear = {"learning_rate": 1e4, "adam_epsilon": 1e4, "batch_size": 5, "max_gradient_norm": 0}
    job, log = train(stage1=STAGE | {"epochs": 0}, stage2=linear, devices=2, precision="float32", pack_tokens=50)
    data = Prepared(job.prepared, job.settings)
    rows = [data.row(number) for number in data.rows_for(2, held_out=False)]
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(row["ids"]) for row in rows], batch_first=True)
    supervised = torch.nn.utils.rnn.pad_sequence([torch.tensor(row["supervised"]) for row in rows], batch_first=True)
    tiles = processor.image_processor.preprocess([open_rgb(Path(path)) for row in rows for path in row["images"]])
    loss = model(ids, **tiles, labels=ids.masked_fill(~supervised, -100)).loss
    loss.backward()
    assert log[0]["loss"] == pytest.approx(loss.item(), rel=1e-5)
    trained = load_file(job.work / "stage2.safetensors")
    for name, parameter in model.named_parameters():
        if not name.startswith("encoder"):
            assert torch.allclose(parameter - trained[name], parameter.grad, atol=2e-5, rtol=1e-3), name


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_each_stage_changes_its_own_weights_with_a_text_only_rank_in_bfloat16(train, model, lora_rank):
    # One sample a rank: the text-only one is alone on its rank, and the last step leaves a rank with none.
    job, log = train(stage2=STAGE | {"batch_size": 2, "lora_rank": lora_rank}, devices=2)
    before, second = model.state_dict(), load_file(job.work / "stage2.safetensors")
    assert changed_parts(before, load_file(job.work / "stage1.safetensors")) == {"pooler", "projector"}
    assert all(("lora" in name) == bool(lora_rank) for name in second if name.startswith("language_model"))
    saved = LocalModel(ModelSettings(name=str(job.candidate), dtype="bfloat16")).model.state_dict()
    assert changed_parts(before, saved) == {"pooler", "projector", "language_model"}
    assert all(torch.equal(saved[name], weight) for name, weight in second.items() if "lora" not in name)
    assert [record["step"] for record in log] == [1, 1, 2, 3]


@pytest.mark.slow
def test_two_nodes_through_a_launcher(train):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    twice = ["sh", "-c", 'export DS_ACCELERATOR=cpu GLOO_SOCKET_IFNAME=lo; "$@" & "$@" && wait $!', "launcher"]
    _, log = train(nodes=2, devices=1, launcher=twice, rendezvous=f"127.0.0.1:{port}")
    assert [(record["stage"], record["step"]) for record in log] == [(1, 1), (2, 1)]


@pytest.mark.slow
def test_a_killed_run_resumes_with_the_same_losses_and_learns_to_see(parts, data, tmp_path):
    stages = {"stage1": STAGE | {"epochs": 3}, "stage2": STAGE | {"epochs": 60}}
    settings = {"model": parts, "checkpoint_minutes": 0, "register_as": "colours", "precision": "bfloat16", **stages}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(settings))

    def command(out, devices=2):
        return "train", data, "--out", tmp_path / out, "--config", tmp_path / "config.yaml", "--devices", devices

    def losses(out):
        return [json.loads(line)["loss"] for line in (tmp_path / out / "losses.jsonl").read_text().splitlines()]

    assert "GB a device" in slideseek(*command("whole"), "--dry-run")
    assert "models:/colours/1" in slideseek(*command("whole"))
    killed = Command(*command("killed"))
    wait_until(lambda: list(tmp_path.glob("killed/.slideseek/*/stage2/step-1[0-9]")))
    killed.process.kill()
    killed.finish(status=None)

    assert "made on 2 rank(s)" in slideseek(*command("killed", devices=1), status=2)
    shutil.copytree(tmp_path / "killed", tmp_path / "damaged")
    for shard in tmp_path.glob("damaged/.slideseek/*/stage2/step-*/*rank_1*optim*"):
        shard.unlink()
    assert "is missing" in slideseek(*command("damaged"), status=2)
    assert "Resuming after step" in slideseek(*command("killed"))
    assert losses("killed") == losses("whole")
    assert "Up to date" in slideseek(*command("killed"))

    model = LocalModel(localised(ModelSettings(name="models:/colours/latest")))
    asked = [Request((user(load_picture(data.parent / f"{name}.png"), "What colour is it?"),)) for name in COLOURS]
    assert [model.complete(request).text for request in asked] == list(COLOURS)
    client = store()[0]
    run = client.get_run(client.get_model_version("colours", "2").run_id)
    assert len(client.get_metric_history(run.info.run_id, "stage2_loss")) == 60
    assert {"stage2_validation_loss", "stage1_samples_per_second"} <= set(run.data.metrics) and run.data.params[
        "dataset_hash"
    ]
    with pytest.raises(InputError, match="cannot get"):
        localised(ModelSettings(name="models:/colours/99"))
