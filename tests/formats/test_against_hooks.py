"""Imported models keep their weights' values. So their modules' outputs are its own."""

import re
from contextlib import contextmanager

import numpy as np

from minitransformer import Sampling, load, load_generator
from tests.formats.families import (
    downloaded,
    random_gpt2,
    random_t5,
    theirs,
    torch,
    transformers,
)
from tests.support import ROOT


@contextmanager
def hooked(module, change):
    handle = module.register_forward_hook(lambda _, __, y: (change(y[0]), *y[1:]) if type(y) is tuple else change(y))
    try:
        yield
    finally:
        handle.remove()


def test_a_second_table_for_the_logits_is_used(tmp_path):
    tied = theirs(random_gpt2(tmp_path), "AutoModelForCausalLM")[0]
    tied.config.tie_word_embeddings = False
    torch.manual_seed(0)
    (model := transformers.GPT2LMHeadModel(tied.config).eval()).save_pretrained(tmp_path)
    ours = load_generator(tmp_path, "cpu")
    ids = [0, *ours.tokenizer.encode("The dog")[:-1]]
    np.testing.assert_allclose(
        ours.trace("The dog").logits.data, model(torch.tensor([ids])).logits[0].detach(), atol=1e-4
    )


@torch.inference_mode()
def test_a_translators_outputs_and_edits_are_those_of_hooks(tmp_path):
    ours, (model, _) = load(random_t5(tmp_path), "cpu"), theirs(tmp_path, "AutoModelForSeq2SeqLM")
    ids = [torch.tensor([ours.tokenizer.encode(text)]) for text in ("The dog sleeps.", "Der Hund")]
    for name, module in {
        "encoder.1.feed_forward": model.encoder.block[1].layer[1].DenseReluDense,
        "decoder.0.cross_attention": model.decoder.block[0].layer[1].EncDecAttention,
        "decoder.norm": model.decoder.final_layer_norm,
    }.items():
        seen = []
        with ours.model.editing({name: lambda y: y * y}), hooked(module, lambda y, s=seen: s.append(y * y) or s[0]):
            trace, expected = ours.trace("The dog sleeps.", "Der Hund"), model(ids[0], labels=ids[1])
        np.testing.assert_allclose(trace.outputs[name].data, seen[0][0], rtol=1e-3, atol=1e-3)
        np.testing.assert_allclose(trace.logits.data, expected.logits[0], atol=1e-3)


@torch.inference_mode()
def test_the_manuals_lens_steering_and_patching_agree_with_hooks():
    model, tokenizer = theirs(downloaded("distilbert/distilgpt2"), "AutoModelForCausalLM")
    page = (ROOT / "docs/looking-inside.md").read_text("utf-8").partition("## Every module has a name")[2]
    names, blocks = {}, re.findall(r"```python\n(.*?)```", page.partition("\n## ")[0], re.DOTALL)
    for block in blocks:
        assert len(block.splitlines()) <= 10
        exec(block, names)

    def run(text):
        return model(torch.tensor([tokenizer.encode(tokenizer.bos_token + text)]), output_hidden_states=True)

    gpt, text = model.transformer, names["text"]
    lens = [model.lm_head(gpt.ln_f(x))[0, -1] for x in run(text).hidden_states[1:-1]]
    np.testing.assert_allclose(names["lens"][:-1], lens, atol=1e-3)

    direction = (run("I love it").hidden_states[3] - run("I hate it").hidden_states[3])[0, 2]
    np.testing.assert_allclose(names["direction"], direction, atol=1e-3)
    with hooked(gpt.h[2], lambda y: y + direction):
        prompt = torch.tensor([tokenizer.encode("I think that this film is")])
        written = model.generate(prompt, do_sample=False, max_new_tokens=8)[0, prompt.shape[1] :]
    assert names["steered"] == tokenizer.decode(written)
    assert names["steered"] != names["generator"].generate("I think that this film is", 8, Sampling(temperature=0))

    donor = run(text.replace("France", "Italy")).hidden_states[2]
    with hooked(gpt.h[1], lambda y: torch.where(torch.tensor(names["row"]), donor, y)):
        np.testing.assert_allclose(names["patched"].logits.data, run(text).logits[0], atol=1e-3)
