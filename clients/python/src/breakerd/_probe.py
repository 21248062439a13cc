"""A call that tests a half-open circuit."""

from concurrent.futures import Future
from dataclasses import asdict
from time import monotonic

from ._background import now_ms
from ._engine import Engine
from ._replica import describe
from ._rules.counts import Outcomes
from ._rules.decision import Answer, Counted, Ticket
from ._rules.outbox import nonzero
from ._wait import LONGEST_WAIT, Wait, Waits


class Probe:
    """It has both leases when the request for the fleet's went unanswered.

    The service may have granted that all the same, and must hear the result or the slot would stay taken.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.fleet_lease = self.local_lease = ""
        self.granted = False
        # It makes the result stale if the lease has ended with it.
        self._generation = ""
        # What is left of the time that the call may wait on the service.
        self._wait_left = 0.0
        self._answered: Future[None] = Future()
        self._settled = False

    def ask(self, lease: str) -> Waits:
        """Asks the service for a lease. The request has a thread of its own, since even a lookup can block."""
        runtime, until = self._engine.runtime, monotonic() + LONGEST_WAIT
        self.fleet_lease = lease

        def request() -> None:
            try:
                answer = runtime.link.ask(self._engine.name, {"instance": runtime.config.instance, "lease": lease}, until)
            except Exception as error:
                self._take(Answer(), until, describe(error))
            else:
                self._take(answer, until)

        if runtime.spawn(request):
            yield Wait(self._answered, until)
        self._take(Answer(), until, "no answer came in time")

    def _take(self, answer: Answer, until: float, trouble: str = "") -> None:
        """Only the first answer counts."""
        engine = self._engine
        with engine.lock:
            if self._answered.done():
                return
            if answer.view is None:
                engine.runtime.link.cut_off(f"asking to probe {engine.name}: {trouble}")
            elif answer.probe:
                self.granted, self._wait_left = True, until - monotonic()
            else:
                self.fleet_lease = ""
            self._generation = (answer.view or engine.core.view).generation
            engine.apply(answer)
            self._answered.set_result(None)

    def give_back(self) -> None:
        """Frees the fleet's slot, for a call that will not be made. The request for it may still be out."""
        self._answered.add_done_callback(lambda _: self._report(Outcomes(ignored=1), ""))

    def settle(self, outcomes: Outcomes, kind: str, ticket: Ticket) -> Wait | None:
        """Counts the first result. Waiting for its report lets the caller's next call meet the state that it led to."""
        with self._engine.update():
            if self._settled:
                return None
            self._settled = True
            self._engine.count(Counted(outcomes, ticket, kind, lease=self.local_lease, leased=bool(self.fleet_lease)))
        return self._report(outcomes, kind)

    def _report(self, outcomes: Outcomes, kind: str) -> Wait | None:
        engine, delivered = self._engine, Future[None]()
        entry = {"name": engine.name, "lease": self.fleet_lease, "generation": self._generation, **asdict(outcomes)}
        entry["kinds"] = {kind: 1} if outcomes.failures else {}

        def deliver() -> None:
            # The lease makes a resend count once, so the sequence number is not used.
            engine.runtime.reporter.deliver({"sequence": 1, "breakers": [nonzero(entry)]}, now_ms(), [engine])
            delivered.set_result(None)

        if self.fleet_lease and engine.runtime.spawn(deliver):
            return Wait(delivered, monotonic() + self._wait_left)
        return None
