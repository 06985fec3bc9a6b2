"""Runs a function or a program in a process of its own, and stops it at a time cap."""

import multiprocessing
import os
import pty
import re
import resource
import select
import signal
import subprocess
import time
from contextlib import closing, contextmanager, suppress

import psutil

multiprocessing.set_forkserver_preload(["benchmarks.libraries", "relaxkit.model"])


class Capped(Exception):
    """The time was up."""


class Failed(Exception):
    """The process crashed or raised."""


def isolated(function, *arguments, fresh=False):
    """The function's result. A `fresh` process starts with nothing imported, so its memory is its own."""
    context = multiprocessing.get_context("spawn" if fresh else "forkserver")
    answers, outlet = context.Pipe(duplex=False)
    process = context.Process(target=_answer, args=(outlet, function, arguments))
    process.start()
    outlet.close()
    try:
        answer = answers.recv()
    except EOFError:
        process.join()
        answer = Capped() if process.exitcode == -signal.SIGALRM else Failed(f"exit code {process.exitcode}")
    finally:
        process.kill()
        process.join()
    if isinstance(answer, Capped | Failed):
        raise answer
    return answer


def _answer(outlet, function, arguments):
    resource.setrlimit(resource.RLIMIT_DATA, (int(0.7 * psutil.virtual_memory().total),) * 2)
    try:
        outlet.send(function(*arguments))
    except Exception as error:
        outlet.send(Failed(f"{type(error).__name__}: {error}"))


@contextmanager
def capped_at(seconds):
    """Inside `isolated`: ends the process when the time is up, even in the midst of compiled code."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def timed_lines(command, folder, cap, clock_starts=None, environment=None, reading=0.0):
    """A context with the program's lines and their times, counted from the first that matches `clock_starts`.

    That line may take `reading` seconds, and twice the cap, and two seconds more.
    """
    return closing(
        _timed_lines(command, folder, cap, clock_starts, os.environ | (environment or {}), reading)
    )


def _timed_lines(command, folder, cap, clock_starts, environment, reading):
    # On a terminal, C programs print each line at once.
    ours, theirs = pty.openpty()
    started, pending = time.perf_counter(), b""
    streams = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs}
    process = subprocess.Popen(command, cwd=folder, env=environment, **streams)
    os.close(theirs)
    try:
        while True:
            left = started + (reading + 2 * cap + 2 if clock_starts else cap) - time.perf_counter()
            if left <= 0 or not select.select([ours], [], [], left)[0]:
                raise Capped
            piece = b""
            with suppress(OSError):  # Linux reports a closed terminal as an error.
                piece = os.read(ours, 1 << 16)
            if not piece:
                return
            now, (*lines, pending) = time.perf_counter(), (pending + piece).split(b"\n")
            for line in (line.decode(errors="replace") for line in lines):
                if clock_starts and re.search(clock_starts, line):
                    started, clock_starts = now, None
                yield now - started, line
    finally:
        process.kill()
        process.wait()
        os.close(ours)
