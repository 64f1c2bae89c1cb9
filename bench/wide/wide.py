"""Checks and times fusegraph beside its peers on many kernels and models, from unedited exports.

On a GPU the peer is the faster of eager PyTorch and torch.compile, each in a CUDA Graph. On the CPU
it is ONNX Runtime. A time is the median of one call and its wait. See docs/benchmarks.md.
"""

import argparse
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import scores
import settings

MODELS = Path(__file__).resolve().parents[1] / "models"
sys.path.append(str(MODELS))
from children import Child, Children, find_program  # noqa: E402

TIMING_TIMEOUT = 60  # Seconds for all of a case's turns, during which the others stand still.


class Crew:
    """Workers prepare cases side by side. While one times its case, the others are stopped.

    So a worker holds one case at a time, which bounds the GPU's memory, and the results come in as
    the run goes.
    """

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.children = Children(args.work, args.timeout)
        self.end = time.monotonic() + args.deadline
        self.floor = threading.Lock()
        self.rows: dict[str, scores.Row] = {}
        self.todo: deque[str] = deque()

    def seconds_left(self, most: float) -> float:
        return max(min(most, self.end - time.monotonic()), 0)

    def hire(self) -> Child:
        with self.floor:
            worker = self.children.start(
                f"worker-{len(self.children.started)}",
                [sys.executable, str(settings.HERE / "worker.py"), *sys.argv[1:]],
                PYTHONPATH=os.pathsep.join([str(MODELS), *sys.path]),
                PYTHONWARNINGS="ignore",
                OMP_NUM_THREADS="1",
                FUSEGRAPH_KERNEL_CACHE=str(self.args.work / "backend"),
                TORCHINDUCTOR_COMPILE_THREADS=str(self.args.cores_each),
                TORCHINDUCTOR_CACHE_DIR=str(self.args.work / "inductor"),
            )
        added = worker.figures(self.seconds_left(self.args.timeout))["added"]
        with self.floor:
            if not self.rows:
                self.rows = {
                    n: {"added": flag, "failed": "not reached"} for n, flag in added.items()
                }
                self.todo.extend(added)
        return worker

    @contextmanager
    def alone(self, worker: Child) -> Iterator[None]:
        with self.floor:
            others = [child for child in self.children.started if child is not worker]
            try:
                for child in others:
                    child.send_signal(signal.SIGSTOP)
                yield
            finally:
                for child in others:
                    child.send_signal(signal.SIGCONT)

    def measure(self, worker: Child, name: str) -> scores.Row:
        try:
            start = time.monotonic()
            worker.proceed(name)
            row = worker.figures(self.seconds_left(self.args.timeout))
            prepare_seconds = round(time.monotonic() - start)
            if "failed" not in row:
                with self.alone(worker):
                    worker.proceed()
                    row = worker.figures(self.seconds_left(TIMING_TIMEOUT))
            return row | {"prepare_seconds": prepare_seconds}
        except (RuntimeError, BrokenPipeError) as problem:
            return {"failed": str(problem)}

    def work(self) -> None:
        worker = self.hire()
        while self.seconds_left(1) > 0:
            try:
                name = self.todo.popleft()
            except IndexError:
                break
            row = self.measure(worker, name)
            with self.floor:
                self.rows[name] = {"added": self.rows[name]["added"], **row}
                scores.save(self.rows, self.args.json)
                print(scores.table_line(name, row), file=sys.stderr, flush=True)
            if "failed" in row and self.todo and self.seconds_left(1) > 0:
                worker.kill()  # A fault may have broken its CUDA context.
                worker = self.hire()
        worker.kill()

    def run(self) -> None:
        with ThreadPoolExecutor(self.args.workers) as pool:
            try:
                for working in [pool.submit(self.work) for _ in range(self.args.workers)]:
                    if problem := working.exception():
                        print(f"A worker was lost: {problem}", file=sys.stderr)
            finally:
                self.end = 0
                self.children.kill()


def main() -> None:
    args = settings.parse(__doc__)
    find_program("take_turns")
    if not os.access(args.json.resolve().parent, os.W_OK):
        sys.exit(f"cannot write {args.json}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    crew = Crew(args)
    with suppress(KeyboardInterrupt):
        crew.run()
    if not crew.rows:
        sys.exit("no case ran: see --only and --cases")
    scores.save(crew.rows, args.json)
    print(scores.markdown(crew.rows))
    sys.exit(any("failed" in row for row in crew.rows.values()))


if __name__ == "__main__":
    main()
