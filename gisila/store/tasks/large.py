"""The bodies of large messages, read without passing through Lua. lua/lib/ticket.lua describes the tickets."""

import re

from gisila.store.request import Op, Request

_match_ticket = re.compile(rb'\{"id":"(\w+)","task":"[^"]*"\.\.\.(.*)').fullmatch


def redeem_tickets(queue: str, batch: list[bytes]) -> Op[None]:
    """Replaces each ticket in a claim's batch. One with no body stays, and its worker finds it malformed."""
    tickets = {index: found for index in range(1, len(batch), 2) if (found := _match_ticket(batch[index]))}
    if not tickets:
        return
    bodies = yield Request(None, ["HMGET", *(ticket[1] for ticket in tickets.values())], key=f"large:{queue}")
    for (index, ticket), body in zip(tickets.items(), bodies, strict=True):
        if body:
            batch[index] = body + ticket[2]
