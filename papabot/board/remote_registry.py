"""The cards of remote executors. The coordinator keeps them, and writes them down for other processes to see."""

import threading
import time
from pathlib import Path

from papabot.core.model import Model
from papabot.process.small_files import read_model, write_model
from papabot.scheduling.board_state import Card

_MOST_DEPARTED = 200


class Guests(Model):
    cards: tuple[Card, ...] = ()
    # So that a cooldown holds across an executor's restart.
    departed: tuple[Card, ...] = ()
    failure: str | None = None


class GuestBook:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._written = read_model(path, Guests, disposable=True) or Guests()
        self._written_at = 0.0
        self._writing = threading.RLock()
        self.cards = {card.session: card for card in self._written.cards}
        self.departed = {card.name: card for card in self._written.departed}
        self.failure: str | None = None

    @property
    def guests(self) -> Guests:
        with self._writing:
            departed = tuple(self.departed.values())[-_MOST_DEPARTED:]
            return Guests.model_construct(cards=tuple(self.cards.values()), departed=departed, failure=self.failure)

    def add(self, card: Card) -> None:
        with self._writing:
            self.cards[card.session] = card

    def publish(self, card: Card) -> None:
        """A request that ends after its sender's lease must not bring the card back."""
        with self._writing:
            if card.session in self.cards:
                self.cards[card.session] = card

    def remove(self, card: Card) -> None:
        with self._writing:
            self.departed[card.name] = self.cards.pop(card.session, card)
            self.write()

    def write(self, unless_within: float = 0) -> None:
        with self._writing:
            if time.monotonic() - self._written_at >= unless_within and (guests := self.guests) != self._written:
                write_model(self._path, guests, durable=False)
                self._written, self._written_at = guests, time.monotonic()
