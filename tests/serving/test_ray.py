"""Both examples, and pickled functions, on a cluster of two nodes."""

import json
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import servers

import fusegraph as fg

WORDS = [f"w{i}" for i in range(100)]


@pytest.fixture(scope="module")
def address():
    with servers.two_ray_nodes(cores_each=2) as address:
        yield address


@pytest.fixture(scope="module")
def model(encoder):
    vocabulary = {word: i for i, word in enumerate(WORDS)}
    tokenizer = {
        "version": "1.0",
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "w0"},
        "pre_tokenizer": {"type": "WhitespaceSplit"},
    }
    (encoder.folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return f"--model={encoder.folder}"


def text(seed):
    return " ".join(np.random.default_rng(seed).choice(WORDS, 1 + seed % 70))


def embedding(encoder, text):
    tokens = np.array([[WORDS.index(word) for word in text.split()]])
    states = encoder({"input_ids": tokens, "attention_mask": np.ones_like(tokens)})
    total = states["last_hidden_state"][0].sum(0)
    return total / np.linalg.norm(total)


def post(url, body):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(url, body, timeout=120) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def test_a_function_pickles_to_each_node(address, encoder):
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    @ray.remote
    def call(function, inputs):
        return ray.get_runtime_context().get_node_id(), function(**inputs)["total"]

    function, inputs = ray.put(fg.load(encoder.path)), encoder.inputs(0, 2, 5)
    assert len(ray.nodes()) == 2
    for node in (each["NodeID"] for each in ray.nodes()):
        pinned = call.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False))
        where, total = ray.get(pinned.remote(function, inputs))
        assert where == node
        np.testing.assert_allclose(total, encoder(inputs)["total"], atol=1e-5)


def test_serve_answers_each_request_though_a_replica_dies(address, encoder, model):
    flags = (model, f"--address={address}", "--replicas=2", "--threads=2", "--max-batch=4")
    with servers.ray_serve(*flags) as (process, url), ThreadPoolExecutor(12) as pool:
        children = psutil.Process().children(recursive=True)
        sockets = [
            s for child in children if child.is_running() for s in child.net_connections("inet")
        ]
        hosts = {
            end.ip.removeprefix("::ffff:") for s in sockets for end in (s.laddr, s.raddr) if end
        }
        assert hosts == {"127.0.0.1"}
        assert len({replica.ppid() for replica in servers.ray_replicas()}) == 2, "one on each node"

        def ask(seed):
            if seed == 100:
                servers.ray_replicas()[0].kill()
            status, body = post(url, json.dumps({"text": text(seed)}).encode())
            if status == 200:
                np.testing.assert_allclose(
                    json.loads(body)["embedding"], embedding(encoder, text(seed)), atol=1e-5
                )
            return status

        statuses = list(pool.map(ask, range(300)))
        assert set(statuses) <= {200, 408, 500, 503} and statuses.count(200) >= 300 - 12
        for body, cause in {
            b"{": b"Expecting",
            b'{"text": 1}': b"must be",
            b'{"text": "\\ud800"}': b"surrogate",
        }.items():
            status, reply = post(url, body)
            assert status == 400 and cause in reply
        process.wait_until(lambda: len(servers.ray_replicas()) == 2)
    assert process.handle.returncode == 0


def score(*arguments):
    command = [sys.executable, "-m", "fusegraph.ray", "score", "--query=w1 w2", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_score_adds_a_column(address, encoder, model, tmp_path):
    texts = [None if seed % 50 == 7 else text(seed) for seed in range(200)]
    source, destination = tmp_path / "texts.parquet", tmp_path / "scores"
    pq.write_table(pa.table({"id": range(200), "text": texts}), source)
    done = score(source, destination, model, f"--address={address}", "--replicas=2")
    assert done.returncode == 0, done.stderr
    rows = pq.read_table(destination).sort_by("id").to_pydict()
    assert rows["text"] == texts
    query = embedding(encoder, "w1 w2")
    expected = [
        None if t is None else pytest.approx(embedding(encoder, t) @ query, abs=1e-5) for t in texts
    ]
    assert rows["score"] == expected

    assert "exists already" in score(source, destination, model).stderr
    assert "has no tokenizer.json" in score(source, tmp_path / "new", f"--model={tmp_path}").stderr
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["scores", "texts.parquet"]
