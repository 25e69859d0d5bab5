"""Runs jobs on Dask, which nothing else imports.

A Dask thread only starts a process for its job, and waits for it. So a job has TensorFlow's
global state and memory to itself, and runs today's code in the caller's folder, however long the
worker has lived. The process ends with its worker, or when its caller has gone.
"""

import logging
import os
import pickle
import socket
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from ._version import __version__
from .errors import InputError, InputWarning, warn
from .progress import say
from .threads import THREADS, cores

_ATTEMPTS, _CONNECT_S = 3, 20
_CHILD = "import sys; sys.path.pop(0); from whalebench_nb.cluster import serve; serve()"


@dataclass(frozen=True)
class Cluster:
    """A number of `workers` on this machine, or the address of a running `scheduler`."""

    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.scheduler is not None:
            raise InputError("Give --workers or --scheduler, not both.")
        if self.workers is not None and self.workers < 1:
            raise InputError(f"--workers must be at least 1, got {self.workers}.")
        if self.scheduler is not None and not self.scheduler.strip():
            raise InputError("--scheduler needs an address, such as tcp://node1:8786.")
        try:
            import distributed  # noqa: F401
        except ImportError:
            advice = "Install it with: pip install 'dask[distributed]'"
            raise InputError(f"--workers and --scheduler need Dask. {advice}") from None

    @contextmanager
    def connect(self) -> Iterator["Workers"]:
        """Start the workers, or reach the scheduler."""
        from distributed import Client, LocalCluster

        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        with ExitStack() as stack:
            address: Any = self.scheduler
            if self.workers:
                # Within this process there is no port on which others could hand it work.
                from distributed.comm.inproc import global_manager

                global_manager._ip = "127.0.0.1"  # or Dask looks for a route to the internet
                quiet = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
                local = LocalCluster(
                    n_workers=self.workers,
                    threads_per_worker=1,
                    processes=False,
                    memory_limit=0,
                    silence_logs=logging.CRITICAL,
                    dashboard_address=None,
                    worker_dashboard_address="127.0.0.1:0",
                    scheduler_kwargs=quiet | {"worker_ttl": None},
                )
                address = stack.enter_context(local)
            try:
                client = Client(address, timeout=_CONNECT_S, set_as_default=False)
            except (OSError, ValueError) as error:
                raise InputError(f"--scheduler {address}: cannot be reached ({error}).") from None
            stack.enter_context(closing(client))
            yield Workers(client, max(1, cores() // self.workers) if self.workers else None)


class Workers:
    """A connected cluster, whose workers must see the caller's files under the same paths."""

    def __init__(self, client: Any, threads: int | None) -> None:
        self._client, self._threads = client, threads

    def __len__(self) -> int:
        """How many jobs can run at once."""
        return max(1, sum(self._client.nthreads().values()))

    def run(self, jobs: Sequence[Callable[[], Any]], folder: Path) -> Iterator[tuple[int, Any]]:
        """Yield each job's number and result as it ends. They write into `folder`.

        If one fails the others still finish, and its error is raised last.
        """
        from distributed import as_completed

        if not jobs:
            return
        if not self._client.nthreads():
            say("note: the scheduler has no workers yet. Waiting for some.")
        folder.mkdir(parents=True, exist_ok=True)
        told, errors = set(), []
        with tempfile.NamedTemporaryFile(dir=folder, prefix=".whalebench-shared-") as sign:
            setting = (__version__, str(Path.cwd()), sign.name, self._threads)
            numbers = {
                self._client.submit(_supervise, pickle.dumps(job), *setting, pure=False): number
                for number, job in enumerate(jobs)
            }
            for future in as_completed(numbers, loop=self._client.loop):
                try:
                    result, messages = future.result()
                except (InputError, OSError) as error:
                    errors.append(error)
                    continue
                except BaseException as error:  # Dask's own, of which some are no Exception
                    if isinstance(error, KeyboardInterrupt):
                        raise
                    cause = f"{type(error).__name__}: {error}"
                    advice = "Finished work is kept: run the command again"
                    errors.append(InputError(f"The cluster lost a job ({cause}). {advice}."))
                    continue
                for message in messages:
                    if message not in told:
                        told.add(message)
                        warn(message)
                yield numbers[future], result
        if errors:
            raise errors[0]


def _supervise(job: bytes, version: str, cwd: str, sign: str, threads: int | None) -> Any:
    """On a worker: run a job in a process, and in another if that one is killed."""
    from distributed import get_worker

    worker, host = get_worker(), socket.gethostname()
    if version != __version__:
        raise InputError(f"The worker on {host} has whalebench {__version__}, not {version}.")
    if not (Path(sign).exists() and Path(cwd).is_dir()):
        unseen = Path(sign).parent if Path(cwd).is_dir() else cwd
        raise InputError(f"{unseen}: the worker on {host} does not see it. Use a shared disk.")
    # Dask's setting for its own memory would have every array's pages fetched anew.
    environment = {name: os.environ[name] for name in os.environ if "MALLOC_TRIM" not in name}
    environment[THREADS] = str(threads or os.environ.get(THREADS) or 1)
    environment["OPENBLAS_NUM_THREADS"] = environment[THREADS]
    task = worker.state.tasks.get(worker.get_current_task())
    for _ in range(_ATTEMPTS):
        with tempfile.TemporaryFile() as answer, tempfile.TemporaryFile() as log:
            streams: Any = {"stdin": subprocess.PIPE, "stdout": answer, "stderr": log}
            command = [sys.executable, "-c", _CHILD]
            with subprocess.Popen(command, cwd=cwd, env=environment, **streams) as child:
                lifeline = cast(Any, child.stdin).fileno()
                with suppress(BrokenPipeError), os.fdopen(os.dup(lifeline), "wb") as pipe:
                    pickle.dump(job, pipe)
                while child.poll() is None and getattr(task, "state", "") != "cancelled":
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(0.2)
                if child.returncode is None:
                    return None
            answer.seek(0), log.seek(0)
            if child.returncode == 0:
                failure, outcome = pickle.load(answer)
                if failure:
                    raise failure
                return outcome
            if child.returncode > 0:
                last = log.read().decode(errors="replace").strip().splitlines()[-30:]
                raise InputError("\n  ".join([f"A job failed on {host}:", *last]))
    raise InputError(f"A job was killed {_ATTEMPTS} times on {host}, perhaps for want of memory.")


def serve() -> None:
    """In a job's process: take it from standard input, and answer on standard output."""
    answer, job = os.fdopen(os.dup(1), "wb"), pickle.load(sys.stdin.buffer)
    os.dup2(2, 1)  # for what a user's model prints
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=lambda: os.read(lifeline, 1) or os._exit(1), daemon=True).start()
    with answer, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        try:
            result = pickle.loads(job)()
        except (InputError, OSError) as error:
            pickle.dump((error, None), answer)
        else:
            messages = [str(one.message) for one in caught if one.category is InputWarning]
            pickle.dump((None, (result, messages)), answer)
