"""The data sets that `--data` knows by name."""

from pathlib import Path

from minitransformer.console.streams import Say
from minitransformer.data.dataset import Dataset
from minitransformer.data.download import Remote, fetch
from minitransformer.data.formats import read_pairs
from minitransformer.data.grammar import synthetic_corpus
from minitransformer.tasks.translation.wmt14 import load_wmt14

# Multi30k: Elliott, Frank, Sima'an and Specia (2016); the French, Elliott et al. (2017). For research and education.
MULTI30K_URL = "https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/"
MULTI30K_SHA256 = {
    "train.en.gz": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "train.de.gz": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "train.fr.gz": "622e75069e9f4c577425c4f277116ce66e63a2401c0a2312d90073cb12379a3c",
    "val.en.gz": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "val.de.gz": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "val.fr.gz": "ca3106f1a72390591d25f6c45cb4cd39dec4cd3f123e099748a3ce5256c160e9",
    "test_2016_flickr.en.gz": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
    "test_2016_flickr.de.gz": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
    "test_2016_flickr.fr.gz": "6d326e188d259fb1d04ac19eae3af956559b3a0b93d7635e56c90987c40c8b90",
    "train.lc.norm.tok.en": "08925f8e0572bcd5a006702fc5fe20e2d77c6917d4eebd576fc20de6693c2119",
    "train.lc.norm.tok.de": "cb5a23529b65ec2061f1dc446192a9c37382b63cc75f81a0be59d34894b3a505",
    "val.lc.norm.tok.en": "46573ce391ae227f1c72f873392436a20ef18e0a6d518098cfbd70b77c8572ec",
    "val.lc.norm.tok.de": "97232bd273eceb7207f689527386a97e4be2616b18ada47576bdaf96c8ae1f00",
    "test_2016_flickr.lc.norm.tok.en": "5b7f32627cf99eced828311b955dae9800bb52bc8b91cf8b6526829e605b29d2",
    "test_2016_flickr.lc.norm.tok.de": "c6a33d39d48f9f510de147651316cd9d918e09ad0219df734a2f16b6baccacc4",
}


def is_tokenised(name: str) -> bool:
    """Its makers lowercased it and split it into tokens. Most published scores are on such text, split no further."""
    return "tok" in name.split("-")


def load_dataset(name: str, data_dir: Path | None, say: Say) -> Dataset:
    if name.endswith("-reversed"):
        return load_dataset(name.removesuffix("-reversed"), data_dir, say).reversed()
    if name == "synthetic":
        train, valid, test = synthetic_corpus((30_000, 300, 500))
        return Dataset(lambda: train, valid, test, "the synthetic test set")
    corpus, *_, source, target = name.split("-")
    if corpus in ("wmt14", "news"):
        return load_wmt14(target, data_dir, say, only_news=corpus == "news")
    tokenised = is_tokenised(name)

    def file(split: str, language: str) -> Path:
        if tokenised:
            remote, local, name = "tok", "multi30k/tok", f"{split}.lc.norm.tok.{language}"
        else:
            remote, local, name = "raw", "multi30k", f"{split}.{language}.gz"
        return fetch(Remote(f"{MULTI30K_URL}{remote}/{name}", f"sha256:{MULTI30K_SHA256[name]}"), local, data_dir, say)

    train, valid, test = (
        list(read_pairs([file(split, source), file(split, target)])) for split in ("train", "val", "test_2016_flickr")
    )
    return Dataset(
        lambda: train, valid, test, "Multi30k test2016" + (", lowercased and tokenised" if tokenised else "")
    )
