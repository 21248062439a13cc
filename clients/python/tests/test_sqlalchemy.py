"""The SQLAlchemy adapter on a real PostgreSQL, with each driver, plain and async."""

import asyncio
import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from conftest import eventually, fail, lacking, need, tally

import breakerd

with suppress(ImportError):  # the fixture says what is missing
    from sqlalchemy import NullPool, create_engine, exc, text
    from sqlalchemy.ext.asyncio import create_async_engine
    from sqlalchemy.util import greenlet_spawn

    from breakerd.sqlalchemy import guard

SET_UP = "CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1); CREATE ROLE barred NOLOGIN"


@pytest.fixture(scope="module")
def port():
    need("sqlalchemy", "greenlet", "psycopg", "psycopg2", "asyncpg")
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None) or lacking("PostgreSQL")
    owner = {"user": "nobody"} if os.getuid() == 0 else {}  # it refuses to run as root
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as data:
        if owner:
            shutil.chown(data, **owner)
        argv = [initdb, "-D", data, "-U", "test", "-A", "trust", "--no-sync", "--no-locale", "-E", "UTF8"]
        subprocess.run(argv, check=True, capture_output=True, cwd=data, **owner)
        argv = [Path(initdb).with_name("postgres"), "-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True, cwd=data, **owner) as server:
            try:
                next(line for line in server.stderr if "ready to accept connections" in line)
                threading.Thread(target=server.stderr.read, daemon=True).start()
                administer(port, SET_UP)
                yield port
            finally:
                server.send_signal(signal.SIGINT)


def administer(port, statement):
    with create_engine(f"postgresql+psycopg2://test@127.0.0.1:{port}/postgres", poolclass=NullPool).begin() as connection:
        result = connection.execute(text(statement))
        return result.scalar() if result.returns_rows else None


class Database:
    """Runs one plain function on any driver. For an async one it does so as AsyncConnection does, in a greenlet."""

    def __init__(self, driver, port):
        self.driver, self.port, self.is_async = driver, port, "async" in driver

    def url(self, user="test", port=None):
        return f"postgresql+{self.driver}://{user}@127.0.0.1:{port or self.port}/postgres"

    def run(self, breaker, work, url=None, also_fails=None, **options):
        engine = (create_async_engine if self.is_async else create_engine)(url or self.url(), **options)
        engine = getattr(guard(engine, breaker, also_fails=also_fails), "sync_engine", engine)

        def whole():
            try:
                return work(engine)
            finally:
                engine.dispose()

        return asyncio.run(greenlet_spawn(whole)) if self.is_async else whole()


@pytest.fixture(params=["psycopg", "psycopg2", "psycopg_async", "asyncpg"])
def database(request, port):
    return Database(request.param, port)


def attempt(engine, *statements):
    """Runs a transaction that goes on after its errors, and is rolled back. It returns how many there were."""
    errors = 0
    with engine.connect() as connection:
        for statement in statements:
            try:
                connection.execute(text(statement))
            except exc.DBAPIError:
                errors += 1
    return errors


def proofs(breaker):
    stats = breaker.stats()
    return stats.successes, stats.failure_kinds


def test_an_answer_from_the_database_is_a_success(offline, database):
    dep = offline.breaker("dep", failure_count=1, max_concurrent=1)
    statements = ["INSERT INTO items VALUES (1)"] * 30 + ["SELEKT", "SELECT 1 / 0", "SELECT 1 WHERE false"]
    assert database.run(dep, lambda engine: sum(attempt(engine, statement) for statement in statements)) == 32
    assert proofs(dep) == (33, {})


def test_a_database_that_cannot_do_its_work_fails(offline, database):
    def work(engine):
        attempt(engine, "SET LOCAL statement_timeout = 1", "SELECT pg_sleep(30)", "SELECT 'aborted'")
        attempt(engine, "SET TRANSACTION READ ONLY", "DELETE FROM items")
        attempt(engine, "DO $$ BEGIN RAISE SQLSTATE '53100'; END $$")
        attempt(engine, "DO $$ BEGIN RAISE 'overloaded'; END $$")
        with engine.connect() as holder:
            holder.execute(text("SELECT * FROM items FOR UPDATE"))
            attempt(engine, "SELECT * FROM items FOR UPDATE NOWAIT")

    dep = offline.breaker("dep")
    database.run(dep, work, also_fails=lambda error: "overloaded" in str(error))
    assert proofs(dep) == (3, dict.fromkeys(["sql_57014", "sql_25006", "sql_53100", "sql_55p03", "other"], 1))


def test_a_connection_that_is_lost_fails_once_also_while_rows_are_read(offline, database):
    def work(engine):
        attempt(engine, "SELECT pg_terminate_backend(pg_backend_pid())")
        assert dep.stats().failures == 1
        with pytest.raises(exc.DBAPIError), engine.connect() as connection:
            rows = connection.execution_options(yield_per=1).execute(
                text("SELECT pg_backend_pid() FROM generate_series(1, 9999)")
            )
            administer(database.port, f"SELECT pg_terminate_backend({next(rows)[0]}, 30000)")
            list(rows)

    dep = offline.breaker("dep")
    database.run(dep, work)
    assert dep.stats().failures == 2


def test_connects_that_fail_open_the_circuit_and_a_refused_login_does_not(offline, database, dead_url):
    def connect(engine):
        for _ in range(2):
            with pytest.raises(Exception) as caught:
                engine.connect()
        return caught.value

    dep = offline.breaker("dep", failure_count=1)
    for user in ("barred", "nobody"):
        database.run(dep, connect, database.url(user))
    assert tally(dep) == {"ignored": 4}
    refused = database.run(dep, connect, database.url(port=dead_url.rpartition(":")[2]))
    assert (refused.reason, isinstance(refused, exc.SQLAlchemyError), proofs(dep)) == ("local_open", True, (0, {"connect": 1}))


def test_the_callers_own_mistakes_are_ignored(offline, database):
    def work(engine):
        with engine.connect() as connection, pytest.raises(exc.StatementError):
            connection.execute(text("INSERT INTO items VALUES (:id)"), {"id": object()})
        assert attempt(engine.execution_options(postgresql_readonly=True), "DELETE FROM items") == 1

    dep = offline.breaker("dep")
    database.run(dep, work)
    assert proofs(dep) == (0, {})


def test_a_transaction_that_has_begun_is_never_refused(offline, database):
    def work(engine):
        with engine.connect() as connection:
            connection.execute(text("CREATE TEMP TABLE kept (id int)"))
            offline.force_open("dep")
            connection.execute(text("INSERT INTO kept VALUES (:id)"), [{"id": 1}, {"id": 2}])
            connection.commit()
            with pytest.raises(breakerd.Refused):
                connection.execute(text("SELECT 1"))
            offline.reset("dep")
            assert connection.scalar(text("SELECT count(*) FROM kept")) == 2
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.execute(text("SELECT 1"))
            offline.force_open("dep")
            with pytest.raises(breakerd.Refused):
                connection.execute(text("SELECT 1"))

    database.run(offline.breaker("dep"), work)


def test_only_a_commit_of_work_that_succeeded_is_a_success(offline, database):
    def work(engine):
        for statements in ([], ["SELECT 1"]):
            with engine.begin() as connection:
                for statement in statements:
                    connection.execute(text(statement))

    dep = offline.breaker("dep")
    database.run(dep, work)
    assert proofs(dep) == (2, {})


def test_a_connect_or_a_ping_closes_no_circuit_and_a_dead_pooled_connection_opens_none(offline, database):
    def work(engine):
        with engine.connect() as connection:
            pid = connection.scalar(text("SELECT pg_backend_pid()"))
        administer(database.port, f"SELECT pg_terminate_backend({pid}, 30000)")
        assert (attempt(engine, "SELECT 1"), proofs(dep)) == (0, (2, {}))
        fail(dep)
        eventually(lambda: dep.state == "half_open")
        with engine.connect(), engine.connect() as connection:
            assert dep.state == "half_open"
            connection.execute(text("SELECT 1"))
        assert dep.state == "closed"

    dep = offline.breaker("dep", failure_count=1, cooldown="1ms")
    database.run(dep, work, pool_pre_ping=True)


def test_a_statement_takes_one_permit_however_many_steps_it_needs(offline, database):
    def work(engine):
        for _ in range(3):
            with engine.begin() as connection:
                connection.execute(text("SELECT 1"))
        with pytest.raises(breakerd.Refused, match="rate_limit"):
            engine.connect()

    database.run(offline.breaker("dep", rate_limit="3/h"), work, poolclass=NullPool)


@pytest.mark.parametrize("driver", ["psycopg_async", "asyncpg"])
def test_an_async_statement_is_cancelled_at_call_timeout_and_one_that_its_caller_cancels_is_ignored(offline, port, driver):
    async def sleep(engine):
        async with engine.connect() as connection:
            await connection.execute(text("SELECT pg_sleep(30)"))

    def sleepers():
        return administer(port, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")

    async def main():
        engine = guard(create_async_engine(Database(driver, port).url()), untimed)
        task = asyncio.create_task(sleep(engine))
        await asyncio.to_thread(eventually, sleepers)
        task.cancel()
        await asyncio.wait([task])
        await engine.dispose()
        engine = guard(create_async_engine(engine.url), timed)
        with pytest.raises(asyncio.TimeoutError):
            await sleep(engine)
        await engine.dispose()
        await asyncio.to_thread(eventually, lambda: not sleepers())

    timed, untimed = offline.breaker("timed", call_timeout="300ms"), offline.breaker("untimed")
    asyncio.run(main())
    assert (proofs(timed), proofs(untimed)) == ((0, {"timeout": 1}), (0, {}))
