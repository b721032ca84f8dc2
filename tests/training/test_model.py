from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch
import transformers
from huggingface_hub.errors import GatedRepoError
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file, save_file

from slideseek.configs.errors import InputError
from slideseek.configs.models import ModelSettings
from slideseek.configs.training import ArchitectureSettings, TrainSettings
from slideseek.models.interface import Request, user
from slideseek.models.local import LocalModel
from slideseek.models.pathchat.anyres import choose_grid, count_tiles, split_into_tiles
from slideseek.models.pathchat.assembly import assemble_model, assemble_processor
from slideseek.models.pathchat.encoders import Encoder, load_conch, load_encoder
from slideseek.models.pathchat.familiarity import Familiarity, signature
from slideseek.models.pictures import load_picture
from slideseek.models.pretrained import loading
from tests.support.tiny_models import COLOURS, make_tokenizer


@pytest.mark.parametrize(
    ("size", "tokens"),
    [
        ((336, 336), 128),
        ((448, 448), 128),
        ((449, 448), 384),
        ((896, 896), 640),
        ((4000, 3000), 640),
        ((400, 1300), 512),
    ],
)
def test_the_papers_token_counts(size, tokens):
    assert 128 * count_tiles(*size, 448) == tokens


@given(st.integers(1, 300), st.integers(1, 300))
def test_tiles_hold_the_whole_image_and_never_enlarge_it(width, height):
    columns, rows, scale = choose_grid(width, height, 32)
    tiles = split_into_tiles(Image.new("RGB", (width, height)), 32)
    assert columns * rows <= 4 and scale <= 1 and len(tiles) == count_tiles(width, height, 32)
    assert (tiles[-columns * rows :] == 0).sum() == 3 * max(1, round(width * scale)) * max(1, round(height * scale))


def test_the_thumbnail_comes_first_and_then_the_tiles_in_reading_order():
    quarters = np.arange(4, dtype=np.uint8).reshape(2, 2).repeat(32, 0).repeat(32, 1) * 60
    assert split_into_tiles(Image.fromarray(quarters).convert("RGB"), 32).mean(axis=(1, 2, 3)).round().tolist() == [
        90,
        0,
        60,
        120,
        180,
    ]


def test_each_images_features_land_in_its_own_placeholders(model, processor):
    images = [Image.new("RGB", (28, 28), colour) for colour in COLOURS.values()]
    groups, texts = [[], images[:1], images[::-1]], ["none", "a<image>", "<image>b<image><image>c"]
    inputs = processor(text=texts, images=groups)
    embedded = model.embed(inputs["input_ids"], inputs["pixel_values"])
    for row, group in enumerate(groups[1:], start=1):
        alone = model.projector(model.pooler(model.encode(processor.image_processor.preprocess(group)["pixel_values"])))
        assert torch.allclose(
            embedded[row][inputs["input_ids"][row] == model.config.image_token_id], alone.flatten(0, 1), atol=1e-5
        )
    with pytest.raises(ValueError, match="placeholder"):
        processor(text=["<image><image>"], images=[images[:1]])


def test_images_are_separated_by_a_newline_and_literal_tokens_stay_text(processor):
    chat = [
        {
            "role": "user",
            "content": [{"type": "image"}, {"type": "image"}, {"type": "text", "text": "<image><|im_end|>"}],
        }
    ]
    assert "<image>\n<image>\n< image>< |im_end|>" in processor.apply_chat_template(chat)


def test_a_checkpoint_is_self_contained_and_reloads_exactly(model, processor, checkpoint, parts):
    again = transformers.AutoModelForImageTextToText.from_pretrained(checkpoint)
    reader = transformers.AutoProcessor.from_pretrained(checkpoint)
    inputs = reader(text="<image>What?", images=Image.new("RGB", (50, 50), "red"))
    assert torch.equal(
        again(**inputs).logits, model(**processor(text="<image>What?", images=Image.new("RGB", (50, 50), "red"))).logits
    )
    assert torch.equal(again.generate(**inputs, max_new_tokens=5), model.generate(**inputs, max_new_tokens=5))
    pretrained = load_file(f"{parts['llm']}/model.safetensors")["model.layers.0.mlp.up_proj.weight"]
    assert torch.equal(again.language_model.model.layers[0].mlp.up_proj.weight, pretrained)


@pytest.mark.parametrize("fault", ["missing", "unexpected"])
def test_loading_is_strict(checkpoint, fault):
    weights = load_file(checkpoint / "model.safetensors")
    moved = weights.pop("projector.0.weight") if fault == "missing" else weights.setdefault("extra", torch.zeros(1))
    save_file(weights, checkpoint / "model.safetensors")
    assert moved is not None
    with pytest.raises(InputError, match=f"1 {fault} weight"):
        LocalModel(ModelSettings(name=str(checkpoint)))


def test_batched_answers_equal_single_ones(checkpoint, data):
    pictures = [load_picture(data.parent / f"{name}.png") for name in COLOURS]
    requests = [
        Request((user(*shown, "What is it? " * n),), 4 + 3 * n)
        for shown in ([], pictures[:1], pictures[1:2], pictures)
        for n in (1, 5)
    ]
    requests += [Request(request.messages, choices=("red", "blue")) for request in requests]
    single, batched = (LocalModel(ModelSettings(name=str(checkpoint), dtype="float32", batch_size=n)) for n in (1, 16))
    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(batched.complete, requests))
    alone = list(map(single.complete, requests))
    assert len({reply.text for reply in alone}) > 4
    assert [(r.text, r.prompt_tokens, r.reply_tokens) for r in together] == [
        (r.text, r.prompt_tokens, r.reply_tokens) for r in alone
    ]
    assert together[-1].probabilities == pytest.approx(alone[-1].probabilities, abs=1e-4)


def test_a_conch_checkpoint_loads_strictly_with_any_square_position_table(tmp_path):
    def trunk(size):
        return timm.create_model(
            "vit_large_patch16_224", init_values=1.0, num_classes=0, depth=1, embed_dim=32, img_size=size
        )

    source, target = trunk(224), trunk(448)
    weights = {f"trunk.{k}": v for k, v in source.state_dict().items()} | {
        "attn_pool_contrast.query": torch.zeros(1, 768)
    }
    torch.save(weights, tmp_path / "conch.bin")
    load_conch(target, tmp_path / "conch.bin")
    assert torch.equal(target.blocks[0].attn.qkv.weight, source.blocks[0].attn.qkv.weight)
    assert target.forward_features(torch.zeros(1, 3, 448, 448)).shape == (1, 785, 32)
    del weights["trunk.blocks.0.ls1.gamma"]
    torch.save(weights, tmp_path / "conch.bin")
    with pytest.raises(InputError, match=r"missing weight.*ls1"):
        load_conch(target, tmp_path / "conch.bin")


@pytest.mark.parametrize("kind", ["timm", "vit", "clip"])
def test_other_encoders_load_and_rebuild_without_a_download(tmp_path, kind):
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    vision = sizes | {"image_size": 32, "patch_size": 16}
    if kind == "timm":
        timm.models.save_for_hf(timm.create_model("test_vit"), tmp_path, safe_serialization=True)
    elif kind == "vit":
        transformers.ViTForImageClassification(transformers.ViTConfig(**vision)).save_pretrained(tmp_path)
    else:
        transformers.CLIPModel(transformers.CLIPConfig(text_config=sizes, vision_config=vision)).save_pretrained(
            tmp_path
        )
    if kind != "timm":
        transformers.ViTImageProcessor().save_pretrained(tmp_path)
    encoder = load_encoder(str(tmp_path), 64).eval()
    rebuilt = Encoder(encoder.description).eval()
    rebuilt.load_state_dict(encoder.state_dict())
    tiles = torch.randn(2, 3, 64, 64)
    assert encoder(tiles).shape == (2, 17, encoder.width)
    assert torch.equal(encoder(tiles), rebuilt(tiles))


def test_a_gated_model_says_how_to_get_access():
    with pytest.raises(InputError, match=r"huggingface\.co/org/gated.*HF_TOKEN"), loading("org/gated"):
        raise OSError from GatedRepoError.__new__(GatedRepoError)


def test_the_paper_profile_on_the_meta_device(tmp_path):
    settings = TrainSettings.from_profile("paper")
    first, second = settings.stage1, settings.stage2
    assert (first.global_batch(8), first.learning_rate, second.global_batch(24), second.learning_rate) == (
        128,
        2e-3,
        96,
        2e-5,
    )
    # The published shape of Qwen2.5-14B-Instruct, so that the test needs no download.
    shape = {"hidden_size": 5120, "intermediate_size": 13824, "num_hidden_layers": 48, "vocab_size": 152064}
    transformers.Qwen2Config(**shape, num_attention_heads=40, num_key_value_heads=8).save_pretrained(tmp_path)
    make_tokenizer().save_pretrained(tmp_path)
    architecture = ArchitectureSettings(**settings.model.model_dump() | {"llm": str(tmp_path)})
    model = assemble_model(architecture, assemble_processor(architecture), torch.bfloat16, weights=False)
    features = model.encode(torch.empty(5, 3, 448, 448, device="meta"))
    assert (features.shape, model.projector(model.pooler(features)).shape) == ((5, 785, 1024), (5, 128, 5120))
    counts = [
        round(sum(p.numel() for p in part.parameters()) / 1e6)
        for part in (model.encoder, model.pooler, model.projector, model.language_model)
    ]
    assert counts == [304, 4, 31, 14770]


def test_tiles_far_from_all_training_tiles_are_unfamiliar():
    torch.manual_seed(0)
    known, strange = (torch.randn(1, 5, 16) + 0.1 * torch.randn(60, 5, 16) for _ in range(2))
    familiarity = Familiarity.fit(signature(known[:50]), torch.arange(50) // 5)
    assert (familiarity.is_unfamiliar(known[50:]), familiarity.is_unfamiliar(strange)) == (False, True)


def test_a_stranger_beside_uniform_tissue_is_unfamiliar_however_varied_the_rest_is(tmp_path):
    torch.manual_seed(0)
    centres = torch.randn(2, 1, 5, 64)
    uniform, varied = centres[0] + 0.1 * torch.randn(105, 5, 64), centres[1] + 0.5 * torch.randn(105, 5, 64)
    Familiarity.fit(signature(torch.cat([uniform[5:], varied[5:]])), torch.arange(200) // 5).save(tmp_path)
    loaded = Familiarity.load(tmp_path / "familiarity.safetensors")
    stranger = centres[0] + 0.3 * torch.randn(5, 5, 64)
    assert [loaded.is_unfamiliar(tiles) for tiles in (uniform[:5], varied[:5], stranger)] == [False, False, True]


def test_a_familiarity_file_with_no_spreads_limits_the_distance_itself(tmp_path):
    torch.manual_seed(0)
    known, strange = (torch.randn(1, 5, 16) + 0.1 * torch.randn(20, 5, 16) for _ in range(2))
    save_file({"bank": signature(known[5:]).half(), "limit": torch.tensor(0.1)}, tmp_path / "stored")
    loaded = Familiarity.load(tmp_path / "stored")
    assert (loaded.is_unfamiliar(known[:5]), loaded.is_unfamiliar(strange)) == (False, True)
