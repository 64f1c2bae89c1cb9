"""Downloads real models, and checks fusegraph on them against ONNX Runtime or transformers."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from accuracy import F32_TOLERANCE, errors
from children import find_program
from huggingface_hub import hf_hub_download, snapshot_download
from safetensors.numpy import load_file, save_file

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

SENTENCES = ["A short one.", "Kernels that are fused read each tensor once, and so run faster."]
PROMPTS = [
    "The quick brown fox",
    "I",
    "It's 2024, and they'll say:\n\n    x += 3.14  # why?\t\n",
    "Le café où j’écris s’appelle « Ångström »",
    "日本語の文章を書きます。今日は",
    "So good 😂😂 🇫🇷 👍",
    "The end. <|endoftext|>In the beginning",
    "One day, after a long walk through the hills, we came to a village. " * 12 + "There",
]
NEW_TOKENS = 24
PROMPT_LENGTHS = [1, 2, 3, 5, 7, 8, 13, 16, 17, 31, 32, 33, 64, 65, 100, 128, 200, 257]
SMOLLM2_SHAPE = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "vocab_size": 49152,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": True,
    "initializer_range": 0.04,
}
SMALL_SHAPE = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 300,
    "pad_token_id": None,
    "bos_token_id": None,
    "eos_token_id": None,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
QWEN3_EXPERTS = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
RELATIVES: dict[str, tuple[str, dict[str, object]]] = {
    "random-Llama3": ("llama", {"rope_scaling": LLAMA3_ROPE}),
    "random-Mistral": ("mistral", {"sliding_window": 20}),
    "random-Qwen2": (
        "qwen2",
        {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 2},
    ),
    "random-Qwen3": ("qwen3", {"head_dim": 32}),
    "random-Qwen3-MoE": ("qwen3_moe", {**QWEN3_EXPERTS, "mlp_only_layers": [1]}),
    "random-SmolLM3": ("smollm3", {}),
}


def output_of(program: str, *arguments: object, given: str = "") -> str:
    command = [str(find_program(program)), *map(str, arguments)]
    done = subprocess.run(command, input=given.encode(), capture_output=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{program} failed with {done.returncode}: {done.stderr.decode()}")
    return done.stdout.decode()


def verdict(passed: bool, what: str) -> bool:
    print("ok    " if passed else "FAILED", what, flush=True)
    return passed


def matches_onnx_runtime(
    name: str, model: Path, inputs: dict[str, np.ndarray], device: str
) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        given, written = Path(scratch, "in.safetensors"), Path(scratch, "out.safetensors")
        save_file(inputs, given)
        flags = [f"--inputs={given}", f"--outputs={written}", f"--device={device}"]
        output_of("fusegraph", "run", model, *flags)
        got = load_file(written)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    expected = zip(session.get_outputs(), session.run(None, inputs), strict=True)
    error = float(np.max([errors(got[output.name], value)[0] for output, value in expected]))
    return verdict(
        error <= F32_TOLERANCE, f"{name}: largest error {error:.1e} of the largest value"
    )


def check_encoder(name: str, device: str) -> bool:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    inputs = tokenizer(SENTENCES, padding=True, return_token_type_ids=True, return_tensors="np")
    model = Path(hf_hub_download(name, "onnx/model.onnx"))
    return matches_onnx_runtime(name, model, dict(inputs), device)


def check_classifier(name: str, device: str) -> bool:
    network = transformers.AutoModelForImageClassification.from_pretrained(name).eval()
    images = torch.randn(2, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model.onnx")
        torch.onnx.export(network, (images,), model, input_names=["images"], verbose=False)
        return matches_onnx_runtime(name, model, {"images": images.numpy()}, device)


def check_generator(name: str, device: str) -> bool:
    files = ["config.json", "model.safetensors", "vocab.json", "merges.txt"]
    folder = snapshot_download(name, allow_patterns=files)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    network = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    passed = True
    for prompt in PROMPTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        ids = network.generate(
            **inputs,
            max_new_tokens=NEW_TOKENS,
            do_sample=False,
            pad_token_id=tokenizer.eos_token_id,
        )[0].tolist()
        text = tokenizer.decode(ids, clean_up_tokenization_spaces=False)
        flags = [f"--model={folder}", f"--prompt={prompt}", f"--tokens={NEW_TOKENS}"]
        flags += [f"--device={device}"]
        same_ids = output_of("gpt2", *flags, "--print_ids").split() == list(map(str, ids))
        same_text = output_of("gpt2", *flags) == text + "\n"
        passed &= verdict(same_ids and same_text, f"{name}: {len(ids)} tokens, {text[-70:]!r}")
    return passed


def continuations(folder: str, prompts: list[list[int]], *flags: str) -> list[list[int]]:
    lines = "".join(" ".join(map(str, prompt)) + "\n" for prompt in prompts)
    flags += (f"--model={folder}", f"--tokens={NEW_TOKENS}")
    chosen: list[list[int]] = [[] for _ in prompts]
    for request, word in map(str.split, output_of("llm", *flags, given=lines).splitlines()):
        if word != "end":
            chosen[int(request)].append(int(word))
    return chosen


@torch.no_grad()
def scores(network: torch.nn.Module, prompt: list[int], chosen: list[int]) -> torch.Tensor:
    """The logits from which each of `chosen` had to be picked."""
    logits: torch.Tensor = network(torch.tensor([prompt + chosen[:-1]])).logits
    return logits[0, -len(chosen) :].float()


def is_as_greedy(
    name: str, network: torch.nn.Module, folder: str, prompts: list[list[int]], device: str
) -> bool:
    chosen = continuations(folder, prompts, f"--device={device}", "--dtype=f32", "--chunk=64")
    passed = True
    for prompt, ours in zip(prompts, chosen, strict=True):
        same = scores(network, prompt, ours).argmax(-1).tolist() == ours
        passed &= verdict(same, f"{name}: {len(ours)} tokens after {len(prompt)}")
    return passed


def check_llama(name: str, device: str) -> bool:
    folder = snapshot_download(name, allow_patterns=["*.json", "*.safetensors"])
    network = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    text = transformers.AutoTokenizer.from_pretrained(name)(" ".join(PROMPTS * 2)).input_ids
    prompts = [text[length : 2 * length] for length in PROMPT_LENGTHS]
    return is_as_greedy(name, network, folder, prompts, device)


def check_relative(name: str, device: str) -> bool:
    """Needs no download: a small model with random weights, in several shards."""
    torch.manual_seed(0)
    kind, settings = RELATIVES[name]
    config = transformers.AutoConfig.for_model(kind, **SMALL_SHAPE, **settings)
    network = transformers.AutoModelForCausalLM.from_config(config).eval()
    for parameter in network.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    prompts = [torch.randint(config.vocab_size, (length,)).tolist() for length in (1, 7, 40, 150)]
    with tempfile.TemporaryDirectory() as folder:
        network.save_pretrained(folder, max_shard_size="200KB")
        return is_as_greedy(name, network, folder, prompts, device)


def check_tuned_llama(name: str, device: str) -> bool:
    """Needs no download. In bf16 a choice may lose by twice what PyTorch's own scores are off."""
    torch.manual_seed(0)
    network = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMOLLM2_SHAPE)).bfloat16()
    prompts = [torch.randint(49152, (length,)).tolist() for length in (3, 13, 100)]
    with tempfile.TemporaryDirectory() as folder:
        network.save_pretrained(folder)
        flags = [f"--device={device}", "--dtype=bf16", "--tune_seconds=3"]
        chosen = continuations(folder, prompts, *flags)
    wide = transformers.LlamaForCausalLM(network.config).eval()
    wide.load_state_dict(network.state_dict())
    passed = True
    for prompt, ours in zip(prompts, chosen, strict=True):
        exact = scores(wide, prompt, ours)
        noise = (scores(network.eval(), prompt, ours) - exact).abs().max().item()
        loss = (exact.max(-1).values - exact[range(len(ours)), ours]).max().item()
        what = f"after {len(prompt)} tokens, loses at most {loss:.3f} in a noise of {noise:.3f}"
        passed &= verdict(loss <= 2 * noise, f"{name}: {what}")
    return passed


CHECKS = {
    "Xenova/all-MiniLM-L6-v2": check_encoder,
    "microsoft/resnet-50": check_classifier,
    "distilbert/distilgpt2": check_generator,
    "openai-community/gpt2": check_generator,
    "HuggingFaceTB/SmolLM2-135M": check_llama,
    "random-SmolLM2-135M": check_tuned_llama,
    **dict.fromkeys(RELATIVES, check_relative),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_args()
    verdicts = [CHECKS[name](name, args.device) for name in args.models]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
