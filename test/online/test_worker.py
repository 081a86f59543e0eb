"""Tests of the worker process, with jobs from a temporary module that it can import."""

import importlib
import sys
import time

import pytest

from irl_planner.online.worker import Worker

JOBS_MODULE = "worker_test_jobs"
JOBS_SOURCE = """
import logging, os, time
from irl_planner.core.errors import InputError

def send_numbers(send_event, count):
    logging.getLogger("irl_planner.job").warning("counting to %d", count)
    for number in range(count):
        send_event("number", number)
    return os.getpid(), os.nice(0)

def raise_input_error(send_event):
    raise InputError("invalid input")

def block_indefinitely(send_event):
    send_event("blocked")
    time.sleep(600)

def exit_process(send_event):
    os._exit(3)
"""


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    (tmp_path / f"{JOBS_MODULE}.py").write_text(JOBS_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module(JOBS_MODULE)
    del sys.modules[JOBS_MODULE]


@pytest.fixture
def worker():
    worker = Worker(niceness=1)
    yield worker
    worker.stop_process()


def run_job(worker, job, *arguments):
    """Return the events of `job` until it ends or blocks."""
    worker.start_job(job, *arguments)
    events = []
    deadline = time.monotonic() + 120
    while worker.job and ("blocked",) not in events and time.monotonic() < deadline:
        events += worker.poll_events()
        time.sleep(0.01)
    return events


def test_jobs_reuse_one_process_until_it_is_killed_or_exits(worker, jobs, caplog):
    def get_worker_pid():
        ((event_name, (pid, _)),) = run_job(worker, jobs.send_numbers, 0)
        assert event_name == "done"
        return pid

    events = run_job(worker, jobs.send_numbers, 3)
    assert events[:-1] == [("number", number) for number in range(3)]
    event_name, (first_pid, niceness) = events[-1]
    assert event_name == "done" and niceness >= 1
    assert "counting to 3" in caplog.text
    assert run_job(worker, jobs.raise_input_error) == [("failed", "invalid input")]
    assert get_worker_pid() == first_pid

    assert run_job(worker, jobs.block_indefinitely) == [("blocked",)]
    assert worker.job is jobs.block_indefinitely
    second_pid = get_worker_pid()
    assert second_pid != first_pid

    ((event_name, message),) = run_job(worker, jobs.exit_process)
    assert event_name == "failed" and "died" in message
    assert get_worker_pid() != second_pid
