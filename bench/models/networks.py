"""The benchmark's networks, with seeded random weights: every process builds the same ones."""

from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers

TOKENS = 128
DTYPES = {"f32": torch.float32, "f16": torch.float16}


class LastHiddenState(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=ids).last_hidden_state


def build(name: str, layers: int | None) -> torch.nn.Module:
    """The network in f32 on the CPU. `layers` makes a transformer shallower, for a quick trial."""
    torch.manual_seed(0)
    if name == "resnet50":
        return torchvision.models.resnet50().to(memory_format=torch.channels_last).eval()
    config = {
        "bert": transformers.BertConfig(),
        "gpt2": transformers.GPT2Config(use_cache=False),
        "llama": transformers.LlamaConfig(
            hidden_size=576,
            intermediate_size=1536,
            num_hidden_layers=8,
            num_attention_heads=9,
            num_key_value_heads=3,
            use_cache=False,
        ),
    }[name]
    config.num_hidden_layers = layers or config.num_hidden_layers
    return LastHiddenState(transformers.AutoModel.from_config(config)).eval()


def build_decoder(layers: int | None) -> Any:
    """GPT-2 small with its output layer, and with biases and norms that are not all 0 or 1."""
    torch.manual_seed(0)
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=layers or 12))
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter.data += 0.02 * torch.randn_like(parameter)
    return model.eval()


def example_input(name: str, batch: int, dtype: torch.dtype) -> torch.Tensor:
    """Token ids, or images whose pixels are the same in f16 and f32."""
    generator = torch.Generator().manual_seed(batch)
    if name != "resnet50":
        return torch.randint(1000, (batch, TOKENS), generator=generator)
    images = torch.randn(batch, 3, 224, 224, generator=generator).half()
    return images.to(dtype, memory_format=torch.channels_last)


def export(name: str, layers: int | None, dtype: torch.dtype, path: Path) -> None:
    """With PyTorch's default exporter, from "input" to "output", for any batch size."""
    torch.onnx.export(
        build(name, layers).to(dtype),
        (example_input(name, 2, dtype),),  # The exporter would take a size of 1 for a constant.
        path,
        input_names=["input"],
        output_names=["output"],
        dynamic_shapes=({0: "batch"},),
        verbose=False,
    )
