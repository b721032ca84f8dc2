import pytest
import torch

from slideseek.configs.training import ArchitectureSettings
from slideseek.models.pathchat.assembly import assemble_model, assemble_processor
from tests.support.tiny_models import make_data, make_parts


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    return make_parts(tmp_path_factory.mktemp("parts"))


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return make_data(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def processor(parts):
    return assemble_processor(ArchitectureSettings(**parts))


@pytest.fixture
def model(parts, processor):
    return assemble_model(ArchitectureSettings(**parts), processor, torch.float32).eval()


@pytest.fixture
def checkpoint(model, processor, tmp_path):
    model.save_pretrained(tmp_path / "checkpoint")
    processor.save_pretrained(tmp_path / "checkpoint")
    return tmp_path / "checkpoint"
