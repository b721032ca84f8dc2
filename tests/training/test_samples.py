import json

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from slideseek.configs.errors import InputError
from slideseek.configs.training import ArchitectureSettings, StageSettings, TrainSettings
from slideseek.models.pathchat.assembly import assemble_processor
from slideseek.tasks.dataset import Sample, read_samples
from slideseek.tasks.training.batches import learning_rate_factor, pack, plan_steps
from slideseek.tasks.training.labels import Labeller
from slideseek.tasks.training.packed import PackedModel
from slideseek.tasks.training.preparation import prepare
from tests.support.commands import read_csv
from tests.support.tiny_models import CHATML, WITH_BOS, make_parts, record

words = st.text("abc Ité.\n<>|/s", min_size=1, max_size=12).filter(str.strip) | st.just("<|im_end|> </s>")


@pytest.fixture(scope="module", params=[CHATML, WITH_BOS])
def any_processor(request, tmp_path_factory):
    return assemble_processor(ArchitectureSettings(**make_parts(tmp_path_factory.mktemp("parts"), request.param)))


@given(st.lists(st.tuples(words, words), min_size=1, max_size=3))
def test_supervised_tokens_are_exactly_the_answers_and_their_ends(any_processor, pairs):
    turns = [text for pair in pairs for text in pair]
    tokens = Labeller(any_processor, 999).tokens(Sample("a", ["<image>" + turns[0], *turns[1:]], ["image"]), [6])
    tokenizer = any_processor.tokenizer
    assert tokenizer.pad_token == tokenizer.eos_token
    *learned, rest = tokenizer.decode(tokens.ids[tokens.supervised]).split(tokenizer.eos_token)
    assert ([text.strip() for text in learned], rest) == (
        [any_processor.as_text(answer.strip()) for _, answer in pairs],
        "",
    )
    is_image = tokens.ids == tokenizer.convert_tokens_to_ids("<image>")
    assert is_image.sum() == 6 and not tokens.supervised[is_image].any()


def test_training_and_inference_see_the_same_prompt(processor):
    sample = Sample("a", ["<image>\nWhat colour is it?", "red"], ["image"])
    tokens = Labeller(processor, 999).tokens(sample, [2])
    prompt = processor.apply_chat_template(sample.chat(1), add_generation_prompt=True).replace("<image>", "<image>" * 2)
    assert processor.tokenizer(prompt)["input_ids"] == tokens.ids[~tokens.supervised].tolist()


def test_a_long_sample_loses_whole_turns_and_never_part_of_an_image(processor):
    sample = Sample("a", ["<image>", "red", "<image>", "blue"], ["first", "second"])
    cut = Labeller(processor, 100).tokens(sample, [50, 50])
    assert (cut.was_cut, cut.images, processor.tokenizer.decode(cut.ids[cut.supervised])) == (True, 1, "red<|im_end|>")
    assert Labeller(processor, 49).tokens(sample, [50, 50]) is None


def test_bad_samples_are_reported_before_training_and_none_is_cut_uncounted(data, processor, tmp_path):
    records = [
        *json.loads(data.read_text()),
        record("empty answer", [], "What?", " "),
        record("no placeholder", "red.png", "What?", "red"),
        record("lost image", "lost.png", "<image>", "red"),
        record("two questions", [], "What?"),
        record("cut", [], "What?", "red", "More?", "blue " * 99),
        record("never read", "lost.png", "<image>", "red", split="test"),
        "not a record",
    ]
    (tmp_path / "data.json").write_text(json.dumps(records), "utf-8-sig")

    def run(**settings):
        chosen = TrainSettings.from_profile("tiny", max_length=80, **settings)
        return prepare(
            read_samples(tmp_path / "data.json", data.parent),
            processor,
            chosen,
            tmp_path / "a.arrow",
            tmp_path / "a.csv",
        )

    with pytest.raises(InputError, match=r"5 bad sample.*empty answer"):
        run()
    assert run(skip_bad_samples=True).counts == {"train": 5, "validation": 1, "bad": 5, "cut": 1, "dropped": 1}
    assert {row["id"] for row in read_csv(tmp_path / "a.csv") if row["outcome"] != "bad"} == {"cut", "text"}


@given(st.lists(st.integers(1, 300), max_size=40), st.integers(1, 5), st.integers(1, 400))
def test_packing_keeps_every_sample_and_gives_ranks_equal_passes(lengths, ranks, budget):
    plan = pack(range(len(lengths)), np.array(lengths), ranks, budget)
    packs = [rows for passes in plan for rows in passes]
    assert len(plan) == ranks and len({len(passes) for passes in plan}) == 1
    assert sorted(row for rows in packs for row in rows) == list(range(len(lengths)))
    assert all(len(rows) == 1 or sum(lengths[row] for row in rows) <= budget for rows in packs)


def test_each_epoch_has_each_sample_once_and_the_schedule_is_a_cosine():
    order = np.concatenate(plan_steps(np.arange(10), StageSettings(learning_rate=1, batch_size=4, epochs=2), 1, 0))
    assert sorted(order[:10]) == sorted(order[10:]) == list(range(10))
    assert [learning_rate_factor(step, 110, 0.09) for step in (4, 9, 60, 110)] == pytest.approx([0.5, 1, 0.5, 0])


def test_a_model_whose_layers_would_leak_between_samples_is_not_packed(model):
    assert PackedModel(model).can_pack
    sizes = {
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "vocab_size": 50,
    }
    torch.manual_seed(0)
    config = transformers.Lfm2Config(**sizes, layer_types=["conv", "full_attention"], initializer_range=0.3)
    model.language_model = transformers.Lfm2ForCausalLM(config).eval()
    assert not PackedModel(model).can_pack
