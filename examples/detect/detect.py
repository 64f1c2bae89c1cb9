"""Finds labelled boxes in an image with DETR. One graph goes from the pixels to the boxes."""

import argparse
import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

import fusegraph as fg

# What DETR was trained on: ImageNet's statistics, and images scaled to this shorter side.
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SHORTER_SIDE, LONGEST_SIDE = 800, 1333
MOST_OVERLAP = 0.7


def declare(model: Path, height: int, width: int, threshold: float) -> fg.Graph:
    b = fg.GraphBuilder()

    def constant(*values: float) -> fg.Tensor:
        return b.constant(np.array(values, np.float32))

    scale = min(SHORTER_SIDE / min(height, width), LONGEST_SIDE / max(height, width))
    size = [max(1, round(side * scale)) for side in (height, width)]
    pixels = b.input("pixels", "u8", [height, width, 3]).astype("f32")
    pixels = fg.resize(pixels, [*size, 3], antialias=True)
    image = (pixels / 255 - constant(*MEAN)) / constant(*DEVIATION)
    found = b.import_onnx(model, {"pixel_values": fg.transpose(image, [2, 0, 1])[None]})

    chances = fg.softmax(found["logits"][0])[:, :-1]  # The last class is "nothing".
    scores = fg.max(chances, -1)
    centers, extents = found["pred_boxes"][0, :, :2], found["pred_boxes"][0, :, 2:]
    corners = fg.concat([centers - extents / 2, centers + extents / 2], -1)
    boxes = fg.clip(corners, 0, 1) * constant(width, height, width, height)
    kept = fg.non_max_suppression(
        boxes[None], scores[None, None], iou_threshold=MOST_OVERLAP, score_threshold=threshold
    )[:, 2]
    b.output("boxes", boxes[kept])
    b.output("scores", scores[kept])
    b.output("classes", fg.argmax(chances, -1)[kept])
    return b.build()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a folder that export.py wrote")
    parser.add_argument("image", type=Path)
    parser.add_argument("--output", type=Path, help="saves the image with its boxes")
    parser.add_argument("--threshold", type=float, default=0.9, help="the least score")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    args = parser.parse_args()
    if args.output and args.output.resolve() == args.image.resolve():
        parser.error("--output would overwrite the image")

    try:
        labels = json.loads((args.model / "config.json").read_bytes())["id2label"]
        image = ImageOps.exif_transpose(Image.open(args.image)).convert("RGB")
        graph = declare(args.model / "model.onnx", image.height, image.width, args.threshold)
        found = fg.compile(graph, device=args.device)(pixels=np.asarray(image))
        draw = ImageDraw.Draw(image)
        for box, score, index in zip(*found.values(), strict=True):
            caption = f"{labels[str(index)]} {score:.2f}"
            print(caption, *(f"{end:.0f}" for end in box))
            draw.rectangle(box.tolist(), outline="red", width=2)
            draw.text(box[:2].clip(0).tolist(), caption, stroke_width=2, stroke_fill="black")
        if args.output:
            image.save(args.output)
    except (OSError, ValueError, RuntimeError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()
