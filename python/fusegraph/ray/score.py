"""Scores each text of a data set against a query with Ray Data. Workers get the model by pickle."""

import tempfile
from pathlib import Path

import pyarrow as pa
import ray

from fusegraph.ray.embedder import Embedder


class Scorer:
    def __init__(self, embedder: "ray.ObjectRef[Embedder]", query: str, column: str) -> None:
        self.embedder, self.column = ray.get(embedder), column
        if ray.get_gpu_ids():
            self.embedder.use_gpu()
        [self.query] = self.embedder([self.embedder.tokenize(query)])

    def __call__(self, batch: pa.Table) -> pa.Table:
        texts = batch[self.column].to_pylist()
        known = [self.embedder.tokenize(text) for text in texts if text is not None]
        embeddings = iter(self.embedder(known))
        scores = [None if text is None else next(embeddings) @ self.query for text in texts]
        return batch.append_column("score", pa.array(scores, pa.float32()))


def run(
    embedder: Embedder,
    max_batch: int,
    replicas: int,
    resources: dict[str, float],
    source: Path,
    destination: Path,
    query: str,
    column: str,
) -> None:
    rows = ray.data.read_parquet(str(source.resolve()))
    types = dict(zip(rows.schema().names, rows.schema().types, strict=True))
    if types.get(column) not in (pa.string(), pa.large_string()):
        raise ValueError(f"{source} has no column of strings named {column!r}, but only {types}")
    if "score" in types:
        raise ValueError(f"{source} has a column 'score' already")
    scored = rows.map_batches(
        Scorer,
        fn_constructor_args=(ray.put(embedder), query, column),
        batch_size=max_batch,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=replicas),
        **resources,
    )
    # Beside the destination, so that one rename publishes it.
    with tempfile.TemporaryDirectory(dir=destination.resolve().parent) as scratch:
        partial = Path(scratch, "partial")
        partial.mkdir()
        scored.write_parquet(str(partial))
        partial.rename(destination)
