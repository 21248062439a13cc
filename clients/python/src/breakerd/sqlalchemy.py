"""Guards an engine of SQLAlchemy 2, plain or async: `engine = breakerd.sqlalchemy.guard(create_engine(url), orders)`."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from time import monotonic
from typing import Any, TypeVar

import sqlalchemy
from sqlalchemy import event, exc

from . import _errors
from ._breaker import Breaker, check_breaker
from ._call import Call, Options
from ._deadline import Deadline
from ._errors import IGNORED, SUCCESS, Outcome, Verdict
from ._sql_verdict import judge_connect, judge_statement
from ._view import CLOSED
from ._wait import run, run_async

__all__ = ["guard"]

AnyEngine = TypeVar("AnyEngine")
Judge = Callable[[Exception], Verdict]

# How long the admission of a connect or a ping, which proves nothing, is kept for the statement that it leads to.
PREPAID_FOR = 1.0
_UPKEEP = Options(prepaid=True, must_run=True)
# The key, in a connection's info, of the outcomes of the statements of its transaction.
_TRANSACTION = "breakerd_transaction"

# Whose step the thread or task last had admitted with nothing proved, and until when that holds.
_prepaid: ContextVar[tuple[object, float]] = ContextVar("breakerd_prepaid", default=(None, 0))
# Whose step is running. What the dialect does inside a step is part of it.
_inside: ContextVar[object] = ContextVar("breakerd_inside", default=None)


class Refused(_errors.Refused, exc.SQLAlchemyError, exc.DontWrapMixin):
    """A refusal, which code that already handles SQLAlchemy's errors handles too."""


def guard(engine: AnyEngine, breaker: Breaker, *, also_fails: Callable[[Exception], bool] | None = None) -> AnyEngine:
    """Puts an engine's connects and statements through a breaker, and returns the engine.

    Lost connections, timeouts, lock timeouts and a server that is read-only, shutting down or out of resources are failures;
    `also_fails` is given the driver's other errors, and adds more. Any other answer, such as a duplicate key, is a success.
    A transaction whose first statement was admitted is never refused: its later statements, commit and rollback all run.

    It is tested on PostgreSQL, through psycopg, psycopg2 and asyncpg. There SQLSTATE classes 08, 53, 57 and 58, 55P03 and
    25006 fail, and a refused login, known by libpq's English words, is ignored. On another database it knows only lost
    connections, failed connects and constraint violations. A statement that is not async counts as a failure at
    `call_timeout` and goes on, so set `statement_timeout` too.
    """
    check_breaker(breaker)
    inner = getattr(engine, "sync_engine", engine)
    if not isinstance(inner, sqlalchemy.Engine):
        raise TypeError("guard takes an Engine or an AsyncEngine of SQLAlchemy, and then a breaker")
    if hasattr(inner.dialect, "_breakerd"):
        raise ValueError("the engine is guarded already")
    _Steps(inner, breaker, also_fails)
    return engine


class _Steps:
    """Wraps each method by which an engine reaches its driver. SQLAlchemy's events cannot go around a connect or a commit."""

    def __init__(self, engine: Any, breaker: Breaker, also_fails: Callable[[Exception], bool] | None) -> None:
        self._breaker, self._also_fails, self._dialect = breaker, also_fails, engine.dialect
        dialect, connect = engine.dialect, engine.pool._invoke_creator
        dialect._breakerd = self
        steps: dict[str, Callable[..., Any]] = {
            "do_execute": self._execute,
            "do_executemany": self._execute,
            "do_execute_no_params": self._execute,
            "do_commit": self._commit,
            "do_rollback": self._rollback,
            "do_ping": self._ping,
            "initialize": self._initialize,
        }
        for name, step in steps.items():
            setattr(dialect, name, functools.partial(step, getattr(dialect, name)))
        # A pool hands this on to the one that replaces it. A function that takes one argument is given the record.
        engine.pool._creator = lambda connection_record: self._connect(connect, connection_record)
        event.listen(engine, "handle_error", self._after_error)

    def _connect(self, connect: Callable[[Any], Any], record: Any) -> Any:
        return self._lead_in(lambda: connect(record), judge_connect)

    def _initialize(self, initialize: Callable[[Any], None], connection: Any) -> None:
        self._run(_UPKEEP, lambda: initialize(connection), self._judge(connection.connection), IGNORED)

    def _ping(self, ping: Callable[[Any], bool], connection: Any) -> Any:
        """A pooled connection may have died long ago. The pool then makes another, which gives the verdict."""
        if self._breaker.state == CLOSED:  # a refusal here would cost the pool a good connection
            return self._run(_UPKEEP, lambda: ping(connection), lambda _: IGNORED, IGNORED)
        return self._lead_in(lambda: ping(connection), lambda _: IGNORED)

    def _lead_in(self, work: Callable[[], Any], judge: Judge) -> Any:
        """Without passing its admission on, it would take every probe, and no statement could close the circuit."""
        return self._run(Options(prepaid=self._take_prepaid()), work, judge, IGNORED, passes_on=True)

    def _take_prepaid(self) -> bool:
        owner, until = _prepaid.get()
        if owner is self:
            _prepaid.set((None, 0))
        return owner is self and monotonic() < until

    def _execute(self, execute: Callable[..., None], cursor: Any, statement: str, *args: Any, **kwargs: Any) -> None:
        context = kwargs.get("context") or args[-1]
        if _inside.get() is self:
            return execute(cursor, statement, *args, **kwargs)
        connection = context.root_connection.connection
        autocommits = getattr(connection.dbapi_connection, "autocommit", False) is True
        outcomes: set[Outcome] = set() if autocommits else connection.info.setdefault(_TRANSACTION, set())
        options = Options(prepaid=self._take_prepaid(), must_run=bool(outcomes))
        judge = self._judge(connection, statement, bool(context.execution_options.get("postgresql_readonly")))
        self._run(options, lambda: execute(cursor, statement, *args, **kwargs), judge, SUCCESS, outcomes)
        return None

    def _commit(self, commit: Callable[[Any], None], connection: Any) -> None:
        """It is a success only if it commits work that succeeded."""
        outcomes = _end_transaction(connection)
        worked = Outcome.SUCCESS in outcomes and Outcome.FAILURE not in outcomes
        if outcomes:
            self._run(_UPKEEP, lambda: commit(connection), self._judge(connection), SUCCESS if worked else IGNORED)
        else:
            commit(connection)

    def _rollback(self, rollback: Callable[[Any], None], connection: Any) -> None:
        if _end_transaction(connection):
            self._run(_UPKEEP, lambda: rollback(connection), self._judge(connection), IGNORED)
        else:  # the pool rolls back every connection that it gets back, and the driver has nothing to send
            rollback(connection)

    def _after_error(self, context: Any) -> None:
        """Counts a failure that came outside any step, as while rows were read from a cursor on the server."""
        error = context.original_exception
        if isinstance(error, self._dialect.loaded_dbapi.Error) and not hasattr(error, "_breakerd_judged"):
            call = self._breaker._new_call(_UPKEEP)
            verdict = self._verdict(call, error, lambda _: judge_statement(error, context.is_disconnect, "", read_only=False))
            if verdict.outcome == Outcome.FAILURE:
                self._admit(call)
                call.finish(verdict)

    def _judge(self, connection: Any, statement: str = "", read_only: bool = False) -> Judge:
        def judge(error: Exception) -> Verdict:
            lost = isinstance(error, self._dialect.loaded_dbapi.Error) and self._dialect.is_disconnect(error, connection, None)
            return judge_statement(error, lost, statement, read_only)

        return judge

    def _verdict(self, call: Call, error: BaseException, judge: Judge) -> Verdict:
        if not isinstance(error, Exception):
            return call.read(error)
        verdict = judge(error)
        if verdict.outcome != Outcome.FAILURE and not (self._also_fails and self._also_fails(error)):
            return verdict
        classified = call.read(error)  # the breaker's classifier has the last word on a failure
        return classified._replace(kind=verdict.kind or classified.kind)

    def _admit(self, call: Call) -> None:
        try:
            if self._dialect.is_async:
                sqlalchemy.util.await_only(run_async(call.admit()))
            else:
                run(call.admit())
        except _errors.Refused as refusal:
            raise Refused(refusal.name, refusal.reason, refusal.retry_after) from None

    def _run(
        self,
        options: Options,
        work: Callable[[], Any],
        judge: Judge,
        answered: Verdict,
        outcomes: set[Outcome] | None = None,
        passes_on: bool = False,
    ) -> Any:
        """Runs work as one call. `answered` is its verdict if the database answers, with or without an error."""
        if _inside.get() is self:
            return work()
        call = self._breaker._new_call(options)
        self._admit(call)
        deadline = Deadline(left) if self._dialect.is_async and (left := call.time_left()) else None
        token, verdict = _inside.set(self), answered
        try:
            return work()
        except BaseException as error:
            cause = (deadline and deadline.end(error)) or error
            deadline, cause._breakerd_judged = None, True  # type: ignore[attr-defined]
            verdict = IGNORED  # in case `also_fails` raises
            verdict = self._verdict(call, cause, judge if cause is error else lambda _: Verdict(Outcome.FAILURE))
            verdict = answered if verdict == SUCCESS else verdict
            if cause is error:
                raise
            raise cause from error
        finally:
            _inside.reset(token)
            if deadline:
                deadline.end(None)
            call.finish(verdict)
            if outcomes is not None:
                outcomes.add(verdict.outcome)
            if passes_on and verdict == IGNORED:
                _prepaid.set((self, monotonic() + PREPAID_FOR))


def _end_transaction(connection: Any) -> set[Outcome]:
    try:
        return set(connection.info.pop(_TRANSACTION, ()))
    except (AttributeError, NotImplementedError):  # the pool has not handed this connection out yet
        return set()
