"""Which sentences make a step."""

import numpy as np

from minitransformer.layers.packing import Pairs


class Batches:
    """An endless stream of the corpus, shuffled anew for each epoch.

    The paper batches sentences of similar length, to save padding. Packed batches have none, so ours are drawn at
    random. A batch depends only on the seed and on how many sentences came before it, so that one number resumes it.
    """

    def __init__(self, corpus: Pairs, batch_tokens: int, seed: int) -> None:
        self.corpus, self.batch_tokens, self.seed = corpus, batch_tokens, seed
        self._epoch, self._order = -1, np.zeros(0, int)

    def at(self, position: int) -> Pairs:
        """The batch after `position` sentences: as many as fit in `batch_tokens`, at least one and at most an epoch."""
        epoch, offset = divmod(position, len(self.corpus))
        most, lengths = min(self.batch_tokens, len(self.corpus)), self.corpus.target.lengths  # each has a token
        ahead = self._shuffled(epoch)[offset : offset + most]
        if len(ahead) < most and lengths[ahead].sum() < self.batch_tokens:
            ahead = np.concatenate([ahead, self._shuffled(epoch + 1)[: most - len(ahead)]])
        fitting = np.searchsorted(np.cumsum(lengths[ahead]), self.batch_tokens, side="right")
        return self.corpus.select(ahead[: max(fitting, 1)])

    def _shuffled(self, epoch: int) -> np.ndarray:
        if epoch != self._epoch:
            self._epoch, self._order = epoch, np.random.default_rng([self.seed, epoch]).permutation(len(self.corpus))
        return self._order
