"""The kinds of work in gpu_cases.py, in f32 and at sizes that suit two cores."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from kit import (
    attention,
    embedding_sum,
    function,
    gated_mlp,
    layer,
    linear,
    llm,
    preprocess,
    recommender,
    text,
    then,
    vision,
    whisper_encoder,
)
from torch import nn

CASES = {
    "model/efficientnet_b0/1": vision("efficientnet_b0", 1),
    "model/mobilenet_v2/4": vision("mobilenetv2_100", 4),
    "model/mobilenet_v3/1": vision("mobilenetv3_large_100", 1),
    "model/convnext_tiny/1": vision("convnext_tiny", 1),
    "model/resnet18/1": vision("resnet18", 1),
    "model/resnext50/1": vision("resnext50_32x4d", 1),
    "model/densenet121/1": vision("densenet121", 1),
    "model/swin_tiny/1": vision("swin_tiny_patch4_window7_224", 1),
    "model/vit_small/1": vision("vit_small_patch16_224", 1),
    "model/bert_base_4/2x128": text("bert", 2, 128, masked=True, num_hidden_layers=4),
    "model/t5_small_encoder/2x128": text("t5", 2, 128, masked=True, part="encoder"),
    "model/whisper_encoder_2/1": whisper_encoder(layers=2, width=384),
    "model/llama_135m_4/1x256": llm("llama", 1, 256, 4, 576, 1536, 9, 3),
    "model/gemma2_2/1x256": llm("gemma2", 1, 256, 2, 768, 3072, 4, 2, attn_implementation="eager"),
    "model/dlrm/256": recommender(256, tables=26, rows=20_000, width=64, bag=1),
    "model/dlrm_bags/1024": recommender(1024, tables=26, rows=20_000, width=32, bag=8),
    "product/mlp_1b/1": gated_mlp(1, 2048, 8192),
    "product/linear_gelu/512x768x3072": linear(512, 768, 3072, gelu=True),
    "product/depthwise3/4x144x56": layer(
        lambda: nn.Conv2d(144, 144, 3, padding=1, groups=144), 4, 144, 56, 56
    ),
    "product/depthwise_causal4/1x1024x1024": then(
        lambda: nn.Conv1d(1024, 1024, 4, padding=3, groups=1024),
        lambda x, conv: F.silu(conv(x)[..., :1024]),
        1,
        1024,
        1024,
    ),
    "attention/causal_1k_d64": attention(1, 8, 8, 1024, 1024, 64, causal=True),
    "memory/concat_16": function(lambda *parts: torch.cat(parts, 1), *[(4096, 32)] * 16),
    "memory/concat_40_planes": function(
        lambda *parts: torch.cat(parts, 1), *[(2, 8 + i, 28, 28) for i in range(40)]
    ),
    "memory/groupnorm_silu": layer(
        lambda: nn.Sequential(nn.GroupNorm(32, 128), nn.SiLU()), 1, 128, 128, 128
    ),
    "memory/log_softmax_32k": function(lambda x: F.log_softmax(x, -1), (64, 32000)),
    "memory/softmax_channels": function(lambda x: x.softmax(1), (1, 21, 375, 500)),
    "memory/argmax_vocabulary": function(lambda x: x.argmax(-1), (64, 32000)),
    "memory/cumsum_outer": function(lambda x: x.cumsum(0), (1024, 2048)),
    "memory/transpose_odd": function(
        lambda x: (x.transpose(1, 2) + 1).contiguous(), (4, 1023, 769)
    ),
    "memory/pixel_shuffle": function(lambda x: F.pixel_shuffle(x.relu(), 2), (1, 128, 128, 128)),
    "memory/max_pool": function(lambda x: F.max_pool2d(x.relu(), 3, 2, 1), (4, 64, 112, 112)),
    "memory/average_pool": function(lambda x: F.avg_pool2d(x, 3, 1, 1), (4, 288, 35, 35)),
    "memory/reflect_pad": function(lambda x: F.pad(x, (3, 3, 3, 3), "reflect"), (1, 32, 255, 255)),
    "memory/preprocess": preprocess(2, 640),
    "memory/embedding_sum": embedding_sum(100_000, 64, 2048, 32, element_bytes=4),
}
CASES = {name: replace(case, dtype="float32") for name, case in CASES.items()}
