"""The choices of one case, which follow from the seed and the case's number alone."""

import zlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Dealer:
    """Each subject has a random stream of its own, so a new subject changes no other's draws."""

    seed: int
    number: int

    def random(self, subject):
        return np.random.default_rng([self.seed, self.number, zlib.crc32(subject.encode())])

    def deal(self, subject, options):
        """One option, as from a deck that is shuffled when it runs out, so that a short run meets them all."""
        options = list(options)
        shuffles, place = divmod(self.number, len(options))
        order = Dealer(self.seed, shuffles).random(subject).permutation(len(options))
        return options[order[place]]

    def chance(self, subject, probability):
        return bool(self.random(subject).random() < probability)

    def some(self, subject, options, count):
        """Up to so many different options, of which the first is dealt."""
        first = self.deal(subject, options)
        others = [option for option in options if option != first]
        places = self.random(f"more {subject}").permutation(len(others))[: count - 1]
        return [first, *(others[place] for place in places)][:count]
