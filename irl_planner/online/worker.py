"""A low-priority worker process for long jobs. Killing it loses only the running job."""

import logging
import multiprocessing
import os
import queue
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from logging.handlers import QueueHandler
from types import SimpleNamespace
from typing import Any

from irl_planner.core.errors import IrlPlannerError

Event = tuple[Any, ...]
"""A name followed by its values. A job ends with ("done", result) or ("failed", message)."""
SendEvent = Callable[..., None]
"""Sends an event, given as its name and its values, to the parent process."""
Job = Callable[..., Any]
"""A module-level function whose first argument is a `SendEvent`."""


class Worker:
    """Runs one job at a time. The process is reused between jobs, so torch is imported once."""

    def __init__(self, niceness: int) -> None:
        """`niceness` is the increment that the process passes to `os.nice`."""
        self._niceness = niceness
        self.job: Job | None = None
        """The running job."""
        self._process: Any = None
        self._job_queue: Any = None
        self._event_queue: queue.SimpleQueue[Event] = queue.SimpleQueue()

    def start_job(self, job: Job, *arguments: Any) -> None:
        """Start `job(send_event, *arguments)` without blocking. A running job is killed."""
        if self.job or not (self._process and self._process.is_alive()):
            self.stop_process()
            self._start_process()
        self.job = job
        self._job_queue.put((job, arguments))

    def poll_events(self) -> Iterator[Event]:
        """Yield the events since the last call. Log records are forwarded to `logging` instead."""
        while self.job and not self._event_queue.empty():
            event = self._event_queue.get()
            if event[0] == "log":
                logging.getLogger(event[1].name).handle(event[1])
                continue
            if event[0] == "exited":
                # `is_alive` may still be true, and the process would then receive the next job.
                self.stop_process()
                event = ("failed", "the worker process died; check whether memory ran out")
            if event[0] in ("done", "failed"):
                self.job = None
            yield event

    def stop_process(self) -> None:
        """Kill the process, and drop its pending events."""
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._job_queue.close()
        self.job = None
        self._process = None
        self._event_queue = queue.SimpleQueue()

    def _start_process(self) -> None:
        context = multiprocessing.get_context("spawn")  # a fork would inherit DDS's threads
        receiver, sender = context.Pipe(duplex=False)
        self._job_queue = context.Queue()
        self._job_queue.cancel_join_thread()
        self._process = context.Process(
            target=_run_jobs, args=(self._niceness, self._job_queue, sender), daemon=True
        )
        self._process.start()
        sender.close()
        threading.Thread(
            target=_forward_events, args=(receiver, self._event_queue), daemon=True
        ).start()


def _forward_events(receiver: Any, event_queue: "queue.SimpleQueue[Event]") -> None:
    with receiver, suppress(EOFError, OSError):
        while True:
            event_queue.put(receiver.recv())
    event_queue.put(("exited",))


def _run_jobs(niceness: int, job_queue: Any, sender: Any) -> None:
    """Run the main loop of the worker process."""
    os.nice(niceness)
    # Busy-waiting OpenMP threads would occupy the planner's core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    send_lock = threading.Lock()

    def send_event(*event: Any) -> None:
        with send_lock:
            sender.send(event)

    log_queue: Any = SimpleNamespace(put_nowait=lambda record: send_event("log", record))
    logging.getLogger("irl_planner").addHandler(QueueHandler(log_queue))
    while True:
        job, arguments = job_queue.get()
        try:
            send_event("done", job(send_event, *arguments))
        except (IrlPlannerError, OSError) as error:
            send_event("failed", str(error))
        except Exception:
            send_event("failed", traceback.format_exc())


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
