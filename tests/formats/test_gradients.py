"""Every family learns as it does in Transformers: the same logits, loss and gradients, and twenty steps of AdamW."""

from dataclasses import replace

import numpy as np
import pytest

from minitransformer import FAST_CPU, PLAIN, Packed, Pairs, Trainer, add_adapters, merge_adapters
from minitransformer.runs.loading import new_model, stored_model
from tests.formats.families import ENGLISH, GERMAN, MAKERS, downloaded, theirs, torch

KINDS = {"classify": "AutoModelForSequenceClassification", "lm": "AutoModelForCausalLM"}


def both(name, kernels=FAST_CPU):
    """Our model and theirs, without dropout; and one batch, in the form that each takes."""
    stored = stored_model(name)
    run, tokenizer = stored.run, stored.tokenizer()
    calm = replace(run.model, dropout=0, attention_dropout=0, relu_dropout=0)
    stored.read_weights(ours := new_model(replace(run, model=calm), tokenizer, kernels))
    model, their_tokenizer = theirs(name, KINDS.get(run.task, "AutoModelForSeq2SeqLM"))
    sources = [their_tokenizer(x)["input_ids"] for x in ENGLISH[:3]]
    if run.task == "classify":
        batch, targets = Pairs(Packed.of(sources), Packed.of([[1], [0], [1]])), [1, 0, 1]
    elif run.task == "lm":
        first = np.array([x[0] for x in sources])
        batch = Pairs(Packed.of([[]] * 3), replace(Packed.of(x[1:] for x in sources), before=first))
        targets = padded(sources, -100)
    else:
        ids = [their_tokenizer(text_target=x)["input_ids"] for x in GERMAN[:3]]
        batch, targets = Pairs(Packed.of(sources), Packed.of(ids)), padded(ids, -100)
    mask = padded([[1] * len(x) for x in sources], 0)
    given = {"input_ids": padded(sources, 5), "attention_mask": mask, "labels": targets}
    return stored.family, ours, batch, model, {name: torch.tensor(x) for name, x in given.items()}


def padded(rows, filler):
    return [[*row, *[filler] * (max(map(len, rows)) - len(row))] for row in rows]


def without_padding_rows(model):
    """Transformers gives no gradient to the padding token's embedding, even where a decoder starts with it."""
    for module in model.modules():
        if isinstance(module, torch.nn.Embedding):
            module.padding_idx = None
    return model


def assert_same_gradients(name, kernels=FAST_CPU):
    family, ours, batch, model, given = both(name, kernels)
    expected, labels = without_padding_rows(model)(**given), given["labels"]
    expected.loss.backward()
    logits = (
        expected.logits[labels != -100] if family.task.name != "lm" else expected.logits[:, :-1][labels[:, 1:] != -100]
    )
    np.testing.assert_allclose(ours(batch.source, batch.target).data, logits.detach(), atol=1e-3, rtol=0)
    (loss := ours.loss(batch.source, batch.target) / batch.tokens).backward()
    assert loss.item() == pytest.approx(expected.loss.item(), abs=1e-4)
    for p in ours.parameters():
        p.data = p.data if p.grad is None else p.grad
    gradients = family.their_weights(ours)
    for name, p in model.named_parameters():
        if p.requires_grad and "embed_positions" not in name:
            np.testing.assert_allclose(gradients[name], p.grad, atol=2e-4, rtol=1e-3, err_msg=name)


def assert_same_steps(name, lr):
    _, ours, batch, model, given = both(name)
    trained = [p for name, p in without_padding_rows(model).named_parameters() if "embed_positions" not in name]
    groups = [{"params": [p for p in trained if (p.ndim > 1) == x], "weight_decay": 0.1 * x} for x in (True, False)]
    optimizer, expected = torch.optim.AdamW(groups, lr, betas=(0.9, 0.98), eps=1e-9), []
    for _ in range(20):
        optimizer.zero_grad()
        (loss := model(**given).loss).backward()
        optimizer.step()
        expected.append(loss.item())
    trainer = Trainer(ours, label_smoothing=0, weight_decay=0.1)
    assert [float(trainer.step(batch, lr)) for _ in range(20)] == pytest.approx(expected, abs=1e-3)
    assert expected[-1] < expected[0] - 0.1


@pytest.mark.parametrize("kernels", [FAST_CPU, PLAIN], ids=["fast", "plain"])
@pytest.mark.parametrize("family", MAKERS)
def test_logits_loss_and_every_gradient(pretrained, family, kernels):
    assert_same_gradients(pretrained(family), kernels)


@pytest.mark.parametrize("family", MAKERS)
def test_twenty_steps_of_adamw(pretrained, family):
    assert_same_steps(pretrained(family), 3e-3)


def test_a_real_classifier():
    assert_same_gradients(downloaded("distilbert/distilbert-base-uncased-finetuned-sst-2-english"))


@pytest.mark.parametrize("family", MAKERS)
def test_lora_starts_from_the_model_trains_only_its_adapters_and_merges(pretrained, family):
    losses = []
    for kernels in (PLAIN, FAST_CPU):
        _, model, batch, *_ = both(pretrained(family), kernels)
        before, names = model(batch.source, batch.target).data, model.state_dict().keys()
        frozen = add_adapters(model, rank=2)
        values = {name: p.data.copy() for name, p in frozen.items()}
        np.testing.assert_allclose(model(batch.source, batch.target).data, before, atol=1e-5)

        trainer = Trainer(model, weight_decay=0.1)
        losses.append([float(trainer.step(batch, 3e-3)) for _ in range(5)])
        adapters = [p for name, p in model.named_parameters() if name.endswith((".A", ".B"))]
        assert trainer.optimizer.m[0].size == sum(p.size for p in adapters) and all(p.grad.any() for p in adapters)
        assert all(p.grad is None and np.array_equal(p.data, values[name]) for name, p in frozen.items())

        adapted = model(batch.source, batch.target).data
        merge_adapters(model)
        np.testing.assert_allclose(model(batch.source, batch.target).data, adapted, atol=1e-4)
        assert model.state_dict().keys() == names and not np.allclose(adapted, before, atol=1e-3)
    assert losses[0] == pytest.approx(losses[1], abs=1e-4) and losses[0][-1] < losses[0][0]
