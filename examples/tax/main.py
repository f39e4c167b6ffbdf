"""A progressive tax. Amounts go from text to Decimal and back, and are rounded in one place."""

from __future__ import annotations

import decimal
from decimal import Decimal
from typing import Any

ROUNDINGS = {
    "half-up": decimal.ROUND_HALF_UP,
    "half-even": decimal.ROUND_HALF_EVEN,
    "down": decimal.ROUND_DOWN,
    "up": decimal.ROUND_UP,
}
# More digits than the largest amount times the longest rate has, so the arithmetic itself never rounds.
decimal.getcontext().prec = 50


class BracketsOutOfOrder(Exception):
    code = "BRACKETS_OUT_OF_ORDER"


def invoke(request: dict[str, Any]) -> dict[str, Any]:
    income, brackets = Decimal(request["income"]), request["brackets"]
    starts = [Decimal(bracket["from"]) for bracket in brackets]
    total, parts = Decimal(0), []
    for bracket, start, end in zip(brackets, starts, [*starts[1:], Decimal("Infinity")]):
        if end <= start:
            raise BracketsOutOfOrder(f"the bracket from {end} must start above the one before it, from {start}")
        taxed = max(min(income, end) - start, Decimal(0))
        share = taxed * Decimal(bracket["percent"]) / 100
        total += share
        parts.append({**bracket, "taxed": f"{taxed:f}", "tax": f"{share:f}"})
    tax = total.quantize(Decimal(10) ** -int(request["places"]), ROUNDINGS[request["rounding"]])
    return {"tax": f"{tax:f}", "net": f"{income - tax:f}", "brackets": parts}
