"""A command in a process of its own, which is killed, or runs out of disk, while it writes."""

import multiprocessing
import os
import resource
import signal
import sys
import time

from tests.support.commands import attempt

_PROCESSES = multiprocessing.get_context("forkserver")
_PRELOADED = "cli.change cli.memory cli.recall cli.mend cli.render.repair actions.unrepair"
_PROCESSES.set_forkserver_preload(
    [__name__, "tomlkit", *(f"fold_engine.{name}" for name in _PRELOADED.split())]
)


def suffer(*arguments, kill_after=0.0, room=None):
    """Its exit code, its output and the seconds from its first write to its end; None if killed.

    It dies `kill_after` seconds from its first write. No file of its can pass `room` bytes.
    """
    reading, writing = _PROCESSES.Pipe(duplex=False)
    given = (list(map(str, arguments)), dict(os.environ), kill_after, room, writing)
    process = _PROCESSES.Process(target=_run, args=given)
    with reading, writing:
        process.start()
        writing.close()
        try:
            outcome = reading.recv()
        except EOFError:
            outcome = None
    process.join()
    assert process.exitcode == (0 if outcome else -signal.SIGALRM)
    return outcome


def _run(arguments, environment, kill_after, room, pipe):
    os.environ.update(environment)
    sys.dont_write_bytecode, first_write = True, []

    def start_the_clock(event, details):
        if event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR) and not first_write:
            first_write.append(time.perf_counter())
            signal.setitimer(signal.ITIMER_REAL, kill_after)  # Unhandled, it acts as SIGKILL does.

    sys.addaudithook(start_the_clock)
    if room is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    result = attempt(*arguments)
    signal.setitimer(signal.ITIMER_REAL, 0)
    pipe.send((result.exit_code, result.output, time.perf_counter() - min(first_write, default=0)))
