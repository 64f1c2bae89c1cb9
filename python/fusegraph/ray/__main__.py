"""Serves embeddings with Ray Serve, or scores a data set with Ray Data."""

import argparse
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from fusegraph.ray.cluster import check_room, cluster


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    common = argparse.ArgumentParser(add_help=False)
    add = common.add_argument
    add("--model", default="Xenova/all-MiniLM-L6-v2", help="a folder, or a name on Hugging Face")
    add("--address", help="of a Ray cluster; by default a private one is started")
    add("--replicas", type=count, default=1)
    add("--threads", type=count, default=1, help="cores for each replica")
    add("--gpus", type=float, default=0, help="the share of a GPU for each replica")
    add("--precision", choices=["f16", "bf16"])
    add("--max-batch", type=count, default=32)
    add("--max-length", type=count, default=256, help="in tokens; longer texts are cut short")

    parser = argparse.ArgumentParser(prog="fusegraph-ray", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    serve = commands.add_parser("serve", parents=[common], help='answer POST {"text": ...}')
    serve.add_argument("--host", default="127.0.0.1")
    serve.add_argument("--port", type=int, default=8000)
    score = commands.add_parser(
        "score", parents=[common], help="add each text's likeness to a query"
    )
    score.add_argument("source", type=Path, help="a Parquet file, or a folder of them")
    score.add_argument("destination", type=Path, help="a new folder")
    score.add_argument("--query", required=True)
    score.add_argument("--column", default="text")
    arguments = parser.parse_args()
    if arguments.command == "score" and arguments.destination.exists():
        parser.error(f"{arguments.destination} exists already")
    return arguments


def run(arguments: argparse.Namespace) -> None:
    from fusegraph.ray.embedder import Embedder

    a = arguments
    model = str(Path(a.model).resolve()) if Path(a.model).is_dir() else a.model
    make_embedder = partial(
        Embedder, model, a.max_batch, a.max_length, a.precision, threads=a.threads
    )
    embedder = make_embedder()  # So that a bad model is refused here, and not in each replica.
    resources = {"num_cpus": a.threads, "num_gpus": a.gpus}
    with cluster(a.address):
        if a.address is None:
            check_room(a.replicas * a.threads, a.replicas * a.gpus)
        if a.command == "serve":
            from fusegraph.ray import serve

            del embedder
            serve.run(make_embedder, a.max_batch, a.replicas, resources, a.host, a.port)
        else:
            from fusegraph.ray import score

            score.run(
                embedder,
                a.max_batch,
                a.replicas,
                resources,
                a.source,
                a.destination,
                a.query,
                a.column,
            )


def main() -> None:
    arguments = parse_arguments()
    if find_spec("ray") is None:
        sys.exit("fusegraph-ray needs `pip install 'fusegraph[ray]'`")
    try:
        run(arguments)
    except (OSError, ValueError) as error:
        sys.exit(f"fusegraph-ray: {error}")


if __name__ == "__main__":
    main()
