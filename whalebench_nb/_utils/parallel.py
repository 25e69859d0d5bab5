"""Shares work among threads, processes on this machine, or the workers of a Dask scheduler."""

import logging
import multiprocessing
import os
import signal
import threading
import time
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from .._version import __version__
from ..errors import InputError, InputWarning, option, warn

Item = TypeVar("Item")
Result = TypeVar("Result")
THREADS = "WHALEBENCH_THREADS"
_MOST_AT_ONCE = 8  # more would wait on the interpreter, and each takes memory
_WORKER = "whalebench-worker"
_CONNECT_S = 20
_FORWARDED = ("WHALEBENCH_CACHE", "WHALEBENCH_CACHE_GB", "TF_NUM_INTRAOP_THREADS")


def cores() -> int:
    """Return `WHALEBENCH_THREADS`, or else the cores that a job or a container was given."""
    if asked := os.environ.get(THREADS):
        if not (asked.isdecimal() and int(asked)):
            raise InputError(f"{THREADS} must be a whole number above 0, got {asked!r}.")
        return int(asked)
    import joblib

    available: int = joblib.cpu_count()
    return min(available, int(os.environ.get("SLURM_CPUS_PER_TASK") or available))


def thread_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, on several threads. Where `work` calls this again, it stays on its thread."""
    count = min(_free_cores(), _MOST_AT_ONCE)
    if count == 1 or (isinstance(items, Sized) and len(items) < 2):
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(count, _WORKER)
    waiting: deque[Future[Result]] = deque()
    try:
        with threadpool_limits(1, "blas"):
            for item in items:
                waiting.append(pool.submit(work, item))
                if len(waiting) > 16 * count:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def prefetch(items: Iterator[Item], depth: int) -> Generator[Item, None, None]:
    """Yield `items`, of which up to `depth` are made meanwhile if a core is free for that."""
    if _free_cores() == 1:
        yield from items
        return
    pool = ThreadPoolExecutor(1)
    try:
        waiting = deque(pool.submit(next, items, None) for _ in range(depth))
        while (item := waiting.popleft().result()) is not None:
            waiting.append(pool.submit(next, items, None))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)


def _free_cores() -> int:
    return 1 if threading.current_thread().name.startswith(_WORKER) else cores()


@dataclass(frozen=True)
class Cluster:
    """A number of `workers` on this machine, or the address of a running `scheduler`."""

    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.scheduler is not None:
            raise InputError(f"Give {option('workers')} or {option('scheduler')}, not both.")
        if self.workers is not None and self.workers < 1:
            raise InputError(f"{option('workers')} must be at least 1, got {self.workers}.")
        if self.scheduler is not None and not self.scheduler.strip():
            raise InputError(f"{option('scheduler')} needs an address, such as tcp://node1:8786.")

    def __bool__(self) -> bool:
        return bool(self.workers or self.scheduler)

    @contextmanager
    def connect(self) -> Iterator["Workers"]:
        """Start the processes, or reach the scheduler."""
        if self.workers:
            with _processes(self.workers, str(max(1, cores() // self.workers))) as pool:
                yield Workers(pool, _run, self.workers)
            return
        try:
            from distributed import Client

            for name in ("distributed", "distributed.client"):  # what matters is also raised
                logging.getLogger(name).setLevel(logging.CRITICAL)
            client = Client(self.scheduler, timeout=_CONNECT_S, set_as_default=False)
        except ImportError:
            raise InputError("A scheduler needs Dask: pip install 'dask[distributed]'") from None
        except (OSError, ValueError) as error:
            raise InputError(f"The scheduler {self.scheduler} cannot be reached: {error}") from None
        warnings.filterwarnings("ignore", "Sending large graph")  # a job carries its annotations
        with client:
            if not (count := sum(client.nthreads().values())):
                warn("The scheduler has no workers yet. The jobs wait for them.")
            yield Workers(client.get_executor(pure=False), _run_in_process, max(1, count))


@dataclass(frozen=True)
class Workers:
    """A connected cluster, whose workers must see the caller's files under the same paths."""

    executor: Executor
    runner: Callable[..., Any]
    count: int

    def __len__(self) -> int:
        return self.count

    def run(self, jobs: Sequence[Callable[[], Any]], folder: Path) -> Iterator[tuple[int, Any]]:
        """Yield each job's number and result as it ends. They write into `folder`.

        If one raises an error the others still finish, and that error is raised last.
        """
        folder.mkdir(parents=True, exist_ok=True)
        variables = {name: os.environ[name] for name in _FORWARDED if name in os.environ}
        setting = (__version__, Path.cwd(), folder.absolute(), variables)
        submit = self.executor.submit
        numbers = {submit(self.runner, job, *setting): number for number, job in enumerate(jobs)}
        errors = []
        for future in as_completed(numbers):
            number = numbers.pop(future)
            if future.cancelled() or future.exception():
                raise InputError(
                    "A job was killed, perhaps for lack of memory, or its scheduler has gone. "
                    "Finished work is kept: run the command again."
                )
            result, error, messages = future.result()
            for message in messages:
                warn(message)
            if error:
                errors.append(error)
            else:
                yield number, result
        if errors:
            raise errors[0]


@contextmanager
def _processes(count: int, threads: str) -> Iterator[Executor]:
    from joblib.externals.loky import ProcessPoolExecutor

    variables = {THREADS: threads, "OPENBLAS_NUM_THREADS": threads}
    pool = ProcessPoolExecutor(count, initializer=_end_with_parent, env=variables)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def _run_in_process(*job: Any) -> Any:
    """Run a job apart from its Dask worker, within which one seed does not give one result."""
    multiprocessing.current_process().daemon = False  # or a worker may start no process
    with _processes(1, os.environ.get(THREADS, "1")) as pool:
        return pool.submit(_run, *job).result()


def _run(
    job: Callable[[], Any], version: str, cwd: Path, folder: Path, variables: dict[str, str]
) -> tuple[Any, Exception | None, list[str]]:
    """Run a job on a worker, as the caller would. Return its result, its error and its warnings."""
    result, failure = None, None
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            if version != __version__:
                raise InputError(f"A worker has whalebench {__version__}, not {version}.")
            if unseen := [path for path in (cwd, folder) if not path.is_dir()]:
                raise InputError(f"{unseen[0]}: a worker does not see it. Use a shared disk.")
            os.chdir(cwd)
            os.environ.update(variables)
            result = job()
        except (InputError, OSError) as error:
            failure = error
        except Exception:  # as from a user's model, whose author needs the traceback
            failure = InputError(f"A job failed:\n{traceback.format_exc()}")
    return result, failure, [str(each.message) for each in caught if each.category is InputWarning]


def _end_with_parent() -> None:
    """Leave Ctrl-C to the command, and end this process if its parent is killed."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
