import base64
import signal

import httpx
import openai
import pytest
import torch

from slideseek.configs.models import ModelSettings
from slideseek.configs.screening import ScreenSettings
from slideseek.configs.training import ArchitectureSettings
from slideseek.flows.roles import resolved_roles
from slideseek.models.direct import open_model
from slideseek.models.interface import Request, user
from slideseek.models.pathchat.assembly import assemble_model
from slideseek.models.pathchat.familiarity import Familiarity
from tests.support.commands import Command, cohort_rows, slideseek
from tests.support.slides import tissue_slide


@pytest.fixture(scope="module")
def folder(parts, processor, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    model = assemble_model(ArchitectureSettings(**parts), processor, torch.float32)
    model.save_pretrained(folder)
    width = model.encode(torch.zeros(1, 3, model.config.tile_size, model.config.tile_size)).shape[-1]
    Familiarity(torch.zeros(3, 2 * width), torch.ones(3), limit=0.5).save(folder)  # every image is unlike these
    processor.save_pretrained(folder)
    return folder


def serve(folder, **environment):
    command = Command("serve", folder, "--port", 0, "--name", "tiny", env=environment)
    yield command.process.stdout.readline().split("@")[1].strip()
    command.process.send_signal(signal.SIGINT)
    command.finish(status=None)


@pytest.fixture(scope="module")
def url(folder):
    yield from serve(folder)


@pytest.fixture
def locked_url(folder):
    yield from serve(folder, SLIDESEEK_API_KEY="right")


def chat(*urls):
    images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return {
        "model": "tiny",
        "max_tokens": 30,
        "messages": [{"role": "user", "content": [*images, {"type": "text", "text": "Hi"}]}],
    }


def test_several_images_and_streaming_through_the_openai_client(url, data):
    client = openai.OpenAI(base_url=url, api_key="none")
    urls = [
        "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()
        for path in sorted(data.parent.glob("*.png"))
    ]
    whole = client.chat.completions.create(**chat(*urls))
    *chunks, last = client.chat.completions.create(**chat(*urls), stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == whole.choices[0].message.content
    assert len(chunks) > 4 and last.usage == whole.usage
    assert whole.usage.prompt_tokens > client.chat.completions.create(**chat(urls[0])).usage.prompt_tokens
    assert [model.id for model in client.models.list()] == ["tiny"]


def test_bad_requests_are_refused_and_no_url_is_fetched(url, server):
    def status(**request):
        return httpx.post(f"{url}/chat/completions", **request).status_code

    assert "fetches nothing" in httpx.post(f"{url}/chat/completions", json=chat(f"{server.url}/a.png")).text
    assert (
        status(json=chat("data:image/png;base64,AAAA")) == status(content=b"{") == status(json=chat() | {"n": 2}) == 400
    )
    assert status(json=chat() | {"model": "other"}) == 404
    assert (
        status(json=chat(), headers={"Origin": "http://example.invalid"})
        == status(json=chat(), headers={"Host": "example.invalid"})
        == 403
    )
    assert status(content=bytes(50_000_001)) == 413


def test_a_key_is_enforced_and_needed_off_loopback(locked_url, folder):
    with pytest.raises(openai.AuthenticationError):
        openai.OpenAI(base_url=locked_url, api_key="wrong").models.list()
    assert openai.OpenAI(base_url=locked_url, api_key="right").chat.completions.create(**chat()).choices
    assert "needs a key" in slideseek("serve", folder, "--host", "0.0.0.0", status=2)


def test_ask_holds_a_chat(server, data):
    server.script["text"] += ["It is red.", "Still red."]
    command = Command("ask", server.model, data.parent / "red.png", stdin=-1)
    assert command.process.communicate("What colour?\nSure?\n")[0] == "It is red.\nStill red.\n"
    assert (server.seen[1].turn, len(server.seen[1].parts("image_url"))) == (1, 1)


@pytest.mark.slow
@pytest.mark.parametrize("served", [True, False])
def test_a_slide_is_screened_with_a_checkpoint_served_or_in_process(url, folder, tmp_path, served):
    model = {"name": "tiny", "base_url": url} if served else {"name": str(folder)}
    (tmp_path / "config.yaml").write_text(f"models: {{m: {model | {'max_reply_tokens': 20}}}}")
    slide = tissue_slide(tmp_path / "a.tiff")
    slideseek(
        "screen",
        slide,
        "--model",
        "m",
        "--config",
        tmp_path / "config.yaml",
        "--max-fields",
        3,
        "--out",
        tmp_path / "out",
    )
    row = cohort_rows(tmp_path / "out")["a"]
    assert (row["status"], row["fields_viewed"]) == ("incomplete", "3")
    assert "unlike the model's training data" in row["reason"]
    assert int(row["tokens"]) > 0


def test_a_served_model_gives_the_likelihoods_that_it_gives_in_process(url, folder, server):
    served = resolved_roles(ScreenSettings(model=f"tiny@{url}"))["model"]
    assert served.gives_likelihoods
    assert not resolved_roles(ScreenSettings(model=server.model))["model"].gives_likelihoods
    request = Request((user("Is it red?"),), choices=("Yes", "No", "Cannot tell"))
    here = open_model(ModelSettings(name=str(folder))).complete(request).probabilities
    assert open_model(served).complete(request).probabilities == pytest.approx(here, abs=1e-3)
