"""Under each real server and pool, every worker obeys a forced open, and its outcomes are counted."""

import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from conftest import PACKAGE, WAIT_LIMIT, costly, environment, eventually, forced_open, lacking, need, python

import breakerd.testing

PROGRAMS = PACKAGE / "tests/programs"
GUNICORN = "-m gunicorn application:wsgi --bind fd://{fd} --workers 2"
UWSGI = "uwsgi --http-socket fd://{fd} --module application:wsgi --master --processes 2 --die-on-term --need-app"
# Each has the modules that it needs, its command line and its variables.
SERVERS = {
    f"gunicorn {kind}{preload}": (["gunicorn", "gevent"], f"{GUNICORN} {options}{preload}", {})
    for kind, options in {"sync": "", "threads": "--threads 4", "gevent": "-k gevent"}.items()
    for preload in ("", " --preload")
} | {
    "gunicorn gevent --preload, patched early": (["gunicorn", "gevent"], f"{GUNICORN} -k gevent --preload", {"PATCH_EARLY": "1"}),
    "gunicorn gevent --preload, used early": (["gunicorn", "gevent"], f"{GUNICORN} -k gevent --preload", {"CALL_AT_IMPORT": "1"}),
    "uwsgi": ([], UWSGI, {}),
    "uwsgi, used early": ([], UWSGI, {"CALL_AT_IMPORT": "1"}),
    "uwsgi --threads": ([], f"{UWSGI} --threads 2", {}),
    "uwsgi --lazy-apps": ([], f"{UWSGI} --lazy-apps", {}),
    "uvicorn": (["uvicorn"], "-m uvicorn application:asgi --fd {fd} --workers 2 --lifespan off", {}),
}
QUICK = ("gunicorn gevent --preload", "uwsgi")


@contextmanager
def running(argv, cwd, pass_fds=(), **variables):
    variables |= {"HOME": str(cwd), "XDG_RUNTIME_DIR": str(cwd)}  # where gunicorn puts its control socket
    with subprocess.Popen(argv, cwd=cwd, env=environment(**variables), pass_fds=pass_fds, start_new_session=True) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def successes_by_process(stand_in):
    counts = Counter()
    for report in stand_in.reports:
        counts[report["client"]] += sum(entry.get("successes", 0) for entry in report["breakers"] if entry["name"] == "dep")
    return sorted((+counts).values())


def calls_by_process(results):
    return sorted(Counter(pid for pid, _ in results).values())


@pytest.mark.parametrize("server", [pytest.param(name, marks=() if name in QUICK else costly) for name in SERVERS])
def test_a_web_server(stand_in, tmp_path, server):
    modules, command, variables = SERVERS[server]
    need(*modules)
    stand_in.snapshot()
    results, held = [], set()

    def get(_):
        with closing(http.client.HTTPConnection(*listener.getsockname(), timeout=WAIT_LIMIT)) as connection:
            connection.request("GET", "/")
            result, ports = json.load(connection.getresponse())
        held.update((result[0], port) for port in ports)
        return result

    def both_workers_say(refused):
        results.extend(pool.map(get, range(4)))
        return len({pid for pid, said in results if said == refused}) == 2

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(4) as pool:
        program, *arguments = command.format(fd=listener.fileno()).split()
        if program == "uwsgi":  # only the one beside the interpreter is sure to be built for it
            argv = [shutil.which("uwsgi", path=Path(sys.executable).parent) or lacking("uWSGI"), *arguments, "--disable-logging"]
        else:
            argv = [sys.executable, program, *arguments]
        with running(argv, tmp_path, [listener.fileno()], BREAKERD_SERVER=stand_in.url, **variables):
            eventually(lambda: both_workers_say(refused=False))
            stand_in.snapshot(forced_open("forced"))
            stand_in.push("view", **forced_open("forced"))
            eventually(lambda: both_workers_say(refused=True))
            eventually(lambda: successes_by_process(stand_in) == calls_by_process(results))
    assert len(held) == len({port for _, port in held}) >= 2, "both workers hold their parent's stream"


@pytest.mark.parametrize("method", [pytest.param("fork", marks=costly), pytest.param("spawn", marks=costly), "forkserver"])
def test_multiprocessing(stand_in, method):
    stand_in.snapshot(forced_open("forced"))
    results = json.loads(python(PROGRAMS / "application.py", method, BREAKERD_SERVER=stand_in.url))
    assert [refused for _, refused in results] == [True] * 20
    assert successes_by_process(stand_in) == calls_by_process(results)


@costly
@pytest.mark.parametrize("pool", ["prefork --max-tasks-per-child 2", "gevent"])
def test_celery(stand_in, tmp_path, pool):
    need("celery", "gevent")
    stand_in.snapshot(forced_open("forced"))
    (tmp_path / "queue").mkdir()
    variables = {"BREAKERD_SERVER": stand_in.url, "QUEUE": str(tmp_path / "queue")}
    python(PROGRAMS / "tasks.py", **variables)
    command = f"-m celery -A tasks worker -n test@localhost -c 2 --without-mingle --without-gossip --without-heartbeat -P {pool}"
    with running([sys.executable, *command.split()], tmp_path, **variables):
        texts = eventually(
            lambda: len(texts := [t for path in tmp_path.glob("*.result") if (t := path.read_text())]) == 6 and texts
        )
        results = list(map(json.loads, texts))
        assert [refused for _, refused in results] == [True] * 6
        eventually(lambda: successes_by_process(stand_in) == calls_by_process(results))


def test_gevents_timeout_inside_a_guard_is_a_failure():
    need("gevent")
    program = """
import gevent, breakerd.testing
dep = breakerd.testing.Client().breaker("dep")
try:
    with dep.guard(), gevent.Timeout(0.001):
        gevent.sleep(30)
except gevent.Timeout:
    print(dep.stats().failure_kinds)
"""
    assert python("-c", program) == "{'timeout': 1}\n"


def test_a_uwsgi_that_has_threads_turned_off_is_told_what_to_change(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "uwsgi", SimpleNamespace(has_threads=0, worker_id=lambda: 1))
    with breakerd.testing.Client():
        assert "--enable-threads" in caplog.text
