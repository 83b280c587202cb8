"""Other people's weights, converted into our own model. Nothing in their folder is run; see docs/pretrained.md."""

from minitransformer.config import ModelConfig
from minitransformer.errors import UserError, one_of
from minitransformer.formats.pretrained.bert import Bert, DistilBert
from minitransformer.formats.pretrained.family import Family
from minitransformer.formats.pretrained.files import Files
from minitransformer.formats.pretrained.gpt2 import Gpt2
from minitransformer.formats.pretrained.llama import Llama
from minitransformer.formats.pretrained.marian import Marian
from minitransformer.formats.pretrained.t5 import T5
from minitransformer.formats.pretrained.tokenizers import PretrainedTokenizer, WithSymbols

FAMILIES: dict[str, type[Family]] = {
    **{"bert": Bert, "distilbert": DistilBert, "gpt2": Gpt2, "llama": Llama},
    **{"marian": Marian, "pegasus": Marian, "t5": T5},
}


def family_of(files: Files) -> Family:
    """It reads only config.json, so a model is refused before its weights are downloaded."""
    config = files.json("config.json")
    if (kind := str(config.get("model_type"))) not in FAMILIES:
        known = one_of([*dict.fromkeys(family.title for family in FAMILIES.values())])
        raise UserError(f"{files.name} is of the family {kind}; only {known} can be converted")
    return FAMILIES[kind](files, config)


def tokenizer_of(files: Files, config: ModelConfig) -> PretrainedTokenizer:
    """A parser's vocabulary is larger than the pretrained one, by its labels."""
    tokenizer = family_of(files).tokenizer(config)
    return WithSymbols(tokenizer, config.labels) if config.vocab_size > len(tokenizer) else tokenizer
