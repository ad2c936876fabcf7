"""Decides when a rewrite rests, because the program leaves the answers unused that it asks ahead.

The engine (hotcall/engine/cache/accounts.h) must decide in the same way, and explains the prices.
"""

from dataclasses import dataclass

PRICE_OF_ANSWER, PRICE_OF_GRAPH, PRICE_OF_TRANSITION = 4, 16, 128
_MAX_DEBT = 16384 * PRICE_OF_ANSWER


@dataclass(slots=True)
class Account:
    """The debt of one trigger, or of one loop at one range of sizes.

    `n_calls` is always the number of ECalls that the program has made so far.
    """

    paid_at: int = 0
    is_resting: bool = False

    def charge(self, n_calls: int, price: int) -> None:
        self.paid_at = max(self.paid_at, n_calls) + price

    def credit(self) -> None:
        self.paid_at -= PRICE_OF_TRANSITION

    def rests(self, n_calls: int) -> bool:
        """Decides anew whether the rewrite rests, and returns that."""
        self.is_resting = self.paid_at - n_calls > (0 if self.is_resting else _MAX_DEBT)
        return self.is_resting
