"""Counts an ACP agent's spend. Most give their tokens only when a turn ends, so until then those are estimated."""

import itertools

from papabot.agents.acp.rpc import Params
from papabot.agents.presets.tally import Tally
from papabot.core.usage import Usage, skipping_unreadable_usage, total


class Spend:
    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._reply_ids = map(str, itertools.count())
        self._context = 0
        self._has_exact_replies = False
        # These are the tokens of the turns that have ended, and the agent's own cost if no reply has come since.
        self._turns: Usage | None = None
        self._cost: float | None = None

    @skipping_unreadable_usage()
    def count_reply(self, model: str | None, counts: Params) -> None:
        """Count a reply of an agent that gives each one's tokens, as Qwen Code does."""
        self._has_exact_replies, self._cost = True, None
        self._tally.count_reply(next(self._reply_ids), model, _usage(counts))

    @skipping_unreadable_usage()
    def count_update(self, model: str | None, update: Params) -> None:
        """Take a `usage_update`: the size of the context, and perhaps the session's tokens and cost so far."""
        used, cost, counts = update["used"], update.get("cost") or {}, update.get("cumulativeUsage")
        if used != self._context and not self._has_exact_replies and not counts:
            # What was in the context before is assumed to come from the provider's cache.
            cached = min(self._context, used)
            estimate = Usage(input_tokens=used - cached, cache_read_tokens=cached)
            self._tally.count_reply(next(self._reply_ids), model, estimate)
            self._cost = None
        self._context = used
        # An agent says 0 for a model whose price it does not know.
        in_dollars = isinstance(cost, dict) and cost.get("currency", "USD") == "USD"
        amount = Usage.reported(cost=cost.get("amount")).cost if in_dollars else None
        if counts or amount:
            session = _usage(counts or {}).replace(cost=amount or None)
            self._tally.count_total(usage := self._tally.since_resume(session))
            self._cost = usage.cost

    @skipping_unreadable_usage()
    def end_turn(self, counts: Params | None) -> None:
        if counts and (usage := _usage(counts)).tokens:
            self._turns = total([self._turns, usage]) or usage
            self._tally.count_total(self._turns.replace(cost=self._cost))


def _usage(counts: Params) -> Usage:
    prompt, output = counts.get("inputTokens") or 0, counts.get("outputTokens") or 0
    reads, writes = counts.get("cachedReadTokens") or 0, counts.get("cachedWriteTokens") or 0
    everything = counts.get("totalTokens") or prompt + output
    prompt = prompt or everything - output
    # The protocol says that the input includes the cached tokens, but some agents count those apart.
    is_apart = everything - (prompt + output + reads + writes) in (0, counts.get("thoughtTokens"))
    fresh = prompt + writes if is_apart else max(prompt - reads, 0)
    return Usage(input_tokens=fresh, output_tokens=max(everything - fresh - reads, output), cache_read_tokens=reads)
