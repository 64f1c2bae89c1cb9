"""Writes exports and the results of PyTorch for compare_models.py, each whole or not at all."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import networks
import torch
from protocol import CACHED_TOKENS, DECODE, Model
from safetensors.torch import save_file

DECODED_TOKENS = 8


def publish(path: Path, write: Callable[[Path], object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        write(Path(scratch, path.name))
        Path(scratch, path.name).replace(path)


def save(path: Path, **tensors: torch.Tensor) -> None:
    plain = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    publish(path, lambda draft: save_file(plain, draft))


def export(model: Model, dtype: str) -> None:
    def write(folder: Path) -> None:
        folder.mkdir()
        path = folder / model.export(dtype).name
        networks.export(model.name, model.layers, networks.DTYPES[dtype], path)

    publish(model.export(dtype).parent, write)


def run_network(model: Model, batches: list[int]) -> None:
    network = networks.build(model.name, model.layers)
    outputs: dict[int, dict[str, torch.Tensor]] = {batch: {} for batch in batches}
    for name, dtype in networks.DTYPES.items():  # f32 comes first, while the weights are exact.
        network.to(model.device, dtype)
        for batch in batches:
            x = networks.example_input(model.name, batch, dtype)
            save(model.inputs(batch, name), input=x)
            outputs[batch][name] = network(x.to(model.device))
    for batch in batches:
        save(model.expected(batch), **outputs[batch])


def run_decoder(model: Model) -> None:
    """Continues a prompt greedily in f32, and scores the same tokens in f16."""
    network = networks.build_decoder(model.layers)
    if not model.checkpoint.exists():
        publish(model.checkpoint, network.save_pretrained)
    network.to(model.device)
    prompt = networks.example_input("gpt2", 1, torch.int64)[:, :CACHED_TOKENS].to(model.device)
    ids = prompt
    for _ in range(DECODED_TOKENS):
        f32 = network(ids, logits_to_keep=DECODED_TOKENS).logits[0]
        ids = torch.cat([ids, f32[-1].argmax().view(1, 1)], dim=1)
    f16 = network.half()(ids[:, :-1], logits_to_keep=DECODED_TOKENS).logits[0]
    save(model.expected(1), prompt=prompt[0], f32=f32, f16=f16)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("--export", choices=networks.DTYPES)
    task.add_argument("--batches", type=int, nargs="+", help="run the network on these")
    model, args = Model.parse(parser)
    if args.export:
        export(model, args.export)
        return
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.set_grad_enabled(False)
    if model.name == DECODE:
        run_decoder(model)
    else:
        run_network(model, args.batches)


if __name__ == "__main__":
    main()
