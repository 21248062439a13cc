"""The client of breakerd, a circuit breaker that a whole fleet shares.

    client = breakerd.Client(["http://127.0.0.1:7433"])
    stripe = client.breaker("stripe", adaptive=True)
    try:
        with stripe.guard():
            charge()
    except breakerd.Refused as refusal:
        ...

Calls are decided from memory, and reported in batches. Without the service, each breaker runs a local circuit.
The modules `requests`, `httpx` and `testing` add two adapters and a test kit.
"""

from ._breaker import Breaker, Guard, Stats
from ._client import Client, Policy, Status
from ._errors import Outcome, Refused
from ._runtime import Change

__all__ = ["Breaker", "Change", "Client", "Guard", "Outcome", "Policy", "Refused", "Stats", "Status"]
