"""What a database driver's exception says about the database."""

import re

from ._errors import IGNORED, SUCCESS, Outcome, Verdict, causes

# These begin the SQLSTATEs of a database that cannot do its work: connection exception, insufficient resources,
# operator intervention (which includes a statement timeout), system error, lock not available, and a read-only server.
_FAILING_STATES = ("08", "53", "57", "58", "55P03", "25006")
_READ_ONLY = "25006"
# It answers every statement of a transaction after one has failed.
_ABORTED = "25P02"
# libpq gives no SQLSTATE when it cannot connect, so only its words tell a refused login from a database that is down.
_REFUSED_LOGIN = re.compile(
    r"authentication failed|no password supplied|pg_hba\.conf|does not exist|not permitted|permission denied"
)


def _state_of(error: BaseException) -> str:
    states = (getattr(cause, name, None) for cause in causes(error) for name in ("sqlstate", "pgcode"))
    return next((state for state in states if isinstance(state, str)), "")


def _is_a(error: BaseException, *names: str) -> bool:
    """Each driver has its own classes, with the names that the DB-API gives them."""
    return any(cls.__name__ in names for cause in causes(error) for cls in type(cause).__mro__)


def judge_statement(error: Exception, disconnected: bool, statement: str, read_only: bool) -> Verdict:
    """A failure that is no answer from the database has no kind yet."""
    state = _state_of(error)
    # PostgreSQL takes a NUL for the end of the text, and answers with a protocol violation.
    mistaken = (state == "08P01" and "\0" in statement) or (state == _READ_ONLY and read_only)
    # asyncpg gives a SQLSTATE to what it finds wrong with the arguments.
    if mistaken or state == _ABORTED or (state and _is_a(error, "TypeError", "ValueError", "OverflowError")):
        return IGNORED
    if state:
        return Verdict(Outcome.FAILURE, f"sql_{state.lower()}") if state.startswith(_FAILING_STATES) else SUCCESS
    if disconnected:
        return Verdict(Outcome.FAILURE, "connection_lost")
    if _is_a(error, "OSError", "TimeoutError", "EOFError"):
        return Verdict(Outcome.FAILURE)
    return SUCCESS if _is_a(error, "IntegrityError") else IGNORED


def judge_connect(error: Exception) -> Verdict:
    """A server that turns down a login has answered, but has done no work."""
    if state := _state_of(error):
        return Verdict(Outcome.FAILURE, f"sql_{state.lower()}") if state.startswith(_FAILING_STATES) else IGNORED
    if _is_a(error, "OSError", "TimeoutError"):
        return Verdict(Outcome.FAILURE)
    return (
        Verdict(Outcome.FAILURE, "connect")
        if _is_a(error, "OperationalError") and not _REFUSED_LOGIN.search(str(error))
        else IGNORED
    )
