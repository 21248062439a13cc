"""The client of breakerd, a circuit breaker that a whole fleet shares.

    client = breakerd.Client(["http://127.0.0.1:7433"])
    stripe = client.breaker("stripe")
    try:
        with stripe.guard():
            charge()
    except breakerd.Refused as refusal:
        ...

Calls are decided from memory, and reported in batches. Without the service, each breaker runs a local circuit.
The modules `requests`, `httpx`, `boto3` and `sqlalchemy` are adapters; `testing` and `pytest_plugin` are a test kit.
"""

from ._breaker import Breaker
from ._client import Client, Status
from ._counts import Stats
from ._demand import Priority, cost, priority
from ._engine import Change
from ._errors import Outcome, Refused, refusal_in
from ._failover import afailover, failover
from ._guard import Guard
from ._policy import Policy

__all__ = [
    "Breaker",
    "Change",
    "Client",
    "Guard",
    "Outcome",
    "Policy",
    "Priority",
    "Refused",
    "Stats",
    "Status",
    "afailover",
    "cost",
    "failover",
    "priority",
    "refusal_in",
]
