"""WMT14 English-German and English-French (Bojar et al., 2014), read straight from its archives. Free for research."""

import gzip
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

from minitransformer.console.streams import Say
from minitransformer.data.dataset import Dataset
from minitransformer.data.download import Remote, fetch
from minitransformer.data.formats import segments
from minitransformer.data.text import Pair, aligned, stream_lines
from minitransformer.errors import UserError

# Each address's checksum is as TensorFlow Datasets records it, and the test set's as sacrebleu does.
ARCHIVES = {
    "europarl": Remote(
        "http://www.statmt.org/wmt13/training-parallel-europarl-v7.tgz",
        "sha256:0224c7c710c8a063dfd893b0cc0830202d61f4c75c17eb8e31836103d27d96e7",
    ),
    "commoncrawl": Remote(
        "http://www.statmt.org/wmt13/training-parallel-commoncrawl.tgz",
        "sha256:c7a74e2ea01ac6c920123108627e35278d4ccb5701e15428ffa34de86fa3a9e5",
    ),
    "news-commentary": Remote(
        "http://www.statmt.org/wmt14/training-parallel-nc-v9.tgz",
        "sha256:cb8953f292298e6877ae433c98912b927cb0766b303f4540512ddd286c748485",
    ),
    "un": Remote(
        "http://www.statmt.org/wmt13/training-parallel-un.tgz",
        "sha256:29141b5c1eba149a94f7a59d3b1a834b2e47fe0f8758d68dcd77a3d3f497ee47",
    ),
    "giga": Remote(
        "http://www.statmt.org/wmt10/training-giga-fren.tar",
        "sha256:3ff8319f6919393520559bfbc7ad6a747ec81b3abc7be9993b338d4b017b4d9a",
    ),
    "dev": Remote(
        "http://data.statmt.org/wmt19/translation-task/dev.tgz",
        "sha256:7a7deccf82ebb05ba508dba5eb21356492224e8f630ec4f992132b029b4b25e7",
    ),
    # The full test set, of 3,003 sentences. The filtered one has the same file names.
    "test": Remote("https://statmt.org/wmt14/test-full.tgz", "md5:a8cd784e006feb32ac6f3d9ec7eb389a"),
}
MEMBERS = {  # {other} is de or fr, and {side} is that or en
    "europarl": "training/europarl-v7.{other}-en.{side}",
    "commoncrawl": "commoncrawl.{other}-en.{side}",
    "news-commentary": "training/news-commentary-v9.{other}-en.{side}",
    "un": "un/undoc.2000.{other}-en.{side}",
    "giga": "giga-fren.release2.fixed.{side}.gz",
    "dev": "dev/newstest2013.{side}",
    "test": "test-full/newstest2014-{other}en-{role}.{side}.sgm",
}
TRAINING = {
    "de": ["europarl", "commoncrawl", "news-commentary"],
    "fr": ["europarl", "commoncrawl", "news-commentary", "un", "giga"],
}


def load_wmt14(other: str, data_dir: Path | None, say: Say, only_news: bool = False) -> Dataset:
    corpora = ["news-commentary"] if only_news else TRAINING[other]
    paths = {name: fetch(ARCHIVES[name], "wmt14", data_dir, say) for name in ("dev", "test", *corpora)}

    def pairs(name: str) -> Iterator[Pair]:
        members = [MEMBERS[name].format(other=other, side=s, role=r) for s, r in (("en", "src"), (other, "ref"))]
        english, translated = (_member_sentences(paths[name], member) for member in members)
        return cast(Iterator[Pair], aligned([english, translated], members))

    def train() -> Iterator[Pair]:
        for name in corpora:
            yield from pairs(name)

    return Dataset(train, list(pairs("dev")), list(pairs("test")), "newstest2014")


def _member_sentences(archive: Path, member: str) -> Iterator[str]:
    """Nothing is written to the disk. The two languages of a corpus each read the archive for themselves."""
    name = f"{member} in {archive}"
    try:
        with tarfile.open(archive) as tar:
            entry = next((x for x in tar if x.isfile() and x.name.removeprefix("./") == member), None)
            if entry is None:
                raise UserError(f"{archive} has no {member}; give the text with --train, and please report this")
            stream = cast(BinaryIO, tar.extractfile(entry))
            lines = stream_lines(gzip.open(stream) if member.endswith(".gz") else stream, name, "\n")  # noqa: SIM115
            yield from (text for _, text in segments(lines, name)) if member.endswith(".sgm") else lines
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {name} ({error}); remove the archive to download it again") from error
