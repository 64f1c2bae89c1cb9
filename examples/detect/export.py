"""Saves a DETR of the Hugging Face hub as ONNX, for images of any size."""

import argparse
from pathlib import Path

import torch
from transformers import AutoModelForObjectDetection

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--model", default="facebook/detr-resnet-50")
args = parser.parse_args()

model = AutoModelForObjectDetection.from_pretrained(args.model, attn_implementation="eager").eval()
model.config.save_pretrained(args.folder)
torch.onnx.export(
    model,
    (torch.zeros(1, 3, 256, 320),),
    args.folder / "model.onnx",
    input_names=["pixel_values"],
    output_names=["logits", "pred_boxes"],
    dynamic_axes={"pixel_values": {2: "height", 3: "width"}},
    dynamo=False,
)
