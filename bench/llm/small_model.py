"""What quantising costs a real model in perplexity, and its CPU decoding beside llama.cpp's."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

import gguf
import transformers
from huggingface_hub import snapshot_download

BUILT = Path(__file__).resolve().parents[2] / "bazel-bin"
SCORED_TOKENS = 16 * 512 + 1
DECODED_TOKENS = 128
TURNS = 5
PEER_FORMATS = {"int8": "Q8_0", "int4": "Q4_0"}


def output_of(*command: object, given: str = "") -> str:
    words = list(map(str, command))
    return subprocess.run(words, input=given, capture_output=True, text=True, check=True).stdout


def print_perplexities(folder: str) -> None:
    """On the start of Python's language reference, which comes with Python."""
    text = "\n".join(topics[name] for name in sorted(topics))
    ids = transformers.AutoTokenizer.from_pretrained(folder).encode(text)[:SCORED_TOKENS]
    for flags in ("float", "int8", "fp8", "int4", "float --fp8_cache"):
        command = [BUILT / "bench/llm/perplexity", "--model", folder, "--weights", *flags.split()]
        print(flags, output_of(*command, given=" ".join(map(str, ids))), end="", flush=True)


def write_gguf(folder: str, path: Path) -> None:
    """For timing alone: it has no tokenizer, and its rotary pairs are not in llama.cpp's order."""
    network = transformers.LlamaForCausalLM.from_pretrained(folder).float()
    config = network.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in network.named_parameters():
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def our_rate(folder: str, weights: str, threads: int) -> float:
    """Of the second of two prompts: the first has the plans compiled."""
    flags = [f"--model={folder}", f"--weights={weights}", f"--threads={threads}", "--device=cpu"]
    flags += ["--batch=1", f"--tokens={DECODED_TOKENS + 1}"]
    command = [str(BUILT / "examples/llm/llm"), *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdin is not None
        assert server.stdout is not None
        with server.stdin:
            server.stdin.write(b"504\n504\n")
        times = [time.perf_counter() for line in server.stdout if line.startswith(b"1 ")][:-1]
    return (len(times) - 1) / (times[-1] - times[0])


def peer_rate(programs: Path, model: Path, threads: int) -> float:
    """The better of its two kinds of attention."""
    flags = ["-m", model, "-t", threads, "-p", 0, "-n", DECODED_TOKENS, "-r", 1, "-fa", "0,1"]
    runs = json.loads(output_of(programs / "llama-bench", *flags, "-o", "json"))
    return float(max(run["avg_ts"] for run in runs))


def print_rates(folder: str, programs: Path, threads: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        floats, codes = Path(scratch, "floats.gguf"), Path(scratch, "codes.gguf")
        write_gguf(folder, floats)
        for ours, theirs in PEER_FORMATS.items():
            output_of(programs / "llama-quantize", floats, codes, theirs)
            turns = [
                (our_rate(folder, ours, threads), peer_rate(programs, codes, threads))
                for _ in range(TURNS)
            ]
            own, peer = map(statistics.median, zip(*turns, strict=True))
            print(f"{ours} {own:.1f}, {theirs} {peer:.1f} tokens a second: {own / peer:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--llama-cpp", type=Path, help="the folder of its programs, to time both")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    folder = snapshot_download(args.model, allow_patterns=["*.json", "*.safetensors"])
    if args.llama_cpp:
        print_rates(folder, args.llama_cpp, args.threads)
    else:
        print_perplexities(folder)


if __name__ == "__main__":
    main()
