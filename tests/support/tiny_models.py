"""Real architectures with a few thousand random weights, and a little data for them."""

import json

import numpy as np
import torch
from PIL import Image
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    BitImageProcessor,
    Dinov2Config,
    Dinov2Model,
    PreTrainedTokenizerFast,
    Qwen2Config,
    Qwen2ForCausalLM,
)

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
WITH_BOS = (
    "<s>{% for m in messages %}{% if m.role == 'assistant' %} {{ m.content | trim }} </s>"
    "{% else %}[INST] {{ m.content }} [/INST]{% endif %}{% endfor %}"
)
COLOURS = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 220)}


def make_tokenizer(template=CHATML):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    special = ["<|im_start|>", "<|im_end|>", "<s>", "</s>"]
    trainer = trainers.BpeTrainer(
        vocab_size=320, special_tokens=special, initial_alphabet=pre_tokenizers.ByteLevel.alphabet()
    )
    core.train_from_iterator(["What colour is it? It is red green blue user assistant system"] * 3, trainer)
    end = "<|im_end|>" if template == CHATML else "</s>"
    return PreTrainedTokenizerFast(tokenizer_object=core, eos_token=end, pad_token=end, chat_template=template)


def make_parts(folder, template=CHATML):
    """Save an encoder and a chat model; return the settings that join them."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    Dinov2Model(Dinov2Config(**sizes, image_size=28)).save_pretrained(folder / "encoder")
    BitImageProcessor().save_pretrained(folder / "encoder")
    tokenizer = make_tokenizer(template)
    text = {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.eos_token_id, "tie_word_embeddings": True}
    config = Qwen2Config(**sizes, **text, intermediate_size=64, num_key_value_heads=2, initializer_range=0.2)
    Qwen2ForCausalLM(config).save_pretrained(folder / "llm")
    tokenizer.save_pretrained(folder / "llm")
    return {"encoder": str(folder / "encoder"), "llm": str(folder / "llm"), "tile_size": 28, "tokens_per_tile": 2}


def record(name, images, *turns, **more):
    said = [{"from": "gpt" if number % 2 else "human", "value": text} for number, text in enumerate(turns)]
    return {"id": name, "image": images, "conversations": said, "split": "train"} | more


def make_data(folder):
    """Samples with no image, one and three, and answers from one token to a hundred."""
    rng = np.random.default_rng(0)
    for (name, colour), size in zip(COLOURS.items(), [(28, 28), (56, 50), (20, 80)], strict=True):
        Image.fromarray(np.clip(rng.normal(colour, 9, (*size, 3)), 0, 255).astype(np.uint8)).save(
            folder / f"{name}.png"
        )
    records = [record(name, f"{name}.png", "<image>\nWhat colour is it?", name) for name in COLOURS]
    records += [
        record("text", [], "What is it?", "It is blue " * 33),
        record(
            "three", [f"{name}.png" for name in COLOURS], "<image><image> and <image>?", "red", "And?", "green blue"
        ),
        record("held out", "red.png", "<image>\nWhat is it?", "red", split="validation"),
    ]
    (folder / "data.json").write_text(json.dumps(records))
    return folder / "data.json"
