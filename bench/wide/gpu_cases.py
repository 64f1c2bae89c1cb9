"""Kernels and models at the sizes that people deploy on a GPU. Slow ones to prepare come first."""

from typing import Any

import torch.nn.functional as F
from architectures import Detector, UNet
from kit import (
    Case,
    added,
    attention,
    capped_attention,
    diffusion_block,
    embedding_sum,
    function,
    gated_mlp,
    layer,
    linear,
    llm,
    lstm,
    padded_attention,
    pixel_unshuffle,
    preprocess,
    residual_linear,
    text,
    then,
    upsample,
    vision,
    whisper_encoder,
    windowed_attention,
)
from torch import nn

BERT_LARGE: dict[str, Any] = dict(
    hidden_size=1024, intermediate_size=4096, num_attention_heads=16, num_hidden_layers=6
)


CASES = {
    "model/efficientnet_b0/1": vision("efficientnet_b0", 1),
    "model/efficientnet_b0/64": vision("efficientnet_b0", 64),
    "model/convnext_tiny/1": vision("convnext_tiny", 1),
    "model/convnext_tiny/64": vision("convnext_tiny", 64),
    "model/resnext50/32": vision("resnext50_32x4d", 32),
    "model/swin_tiny/32": vision("swin_tiny_patch4_window7_224", 32),
    "model/vit_base/1": vision("vit_base_patch16_224", 1),
    "model/vit_base/64": vision("vit_base_patch16_224", 64),
    "model/bert_large_6/16x512": text("bert", 16, 512, masked=True, **BERT_LARGE),
    "model/bert_base_f32/8x128": Case(
        text("bert", 8, 128, masked=True, num_hidden_layers=6).build, dtype="float32"
    ),
    "model/t5_small_encoder/8x512": text("t5", 8, 512, masked=True, part="encoder"),
    "model/whisper_encoder_6/1": whisper_encoder(layers=6, width=768),
    "model/llama_1b_4/1x4096": llm(
        "llama", 1, 4096, 4, 2048, 8192, 32, 8, max_position_embeddings=8192
    ),
    "model/llama_8b_2/1x2048": llm("llama", 1, 2048, 2, 4096, 14336, 32, 8),
    "model/gemma2_2b_2/1x2048": llm(
        "gemma2", 1, 2048, 2, 2304, 9216, 8, 4, attn_implementation="eager"
    ),
    "product/mlp_8b/1": gated_mlp(1, 4096, 14336),
    "product/mlp_8b/16": gated_mlp(16, 4096, 14336),
    "product/mlp_8b/4096": gated_mlp(4096, 4096, 14336),
    "product/linear/4096^3": linear(4096, 4096, 4096),
    "product/linear/4x8192x8192": linear(4, 8192, 8192),
    "product/linear/128x8192x8192": linear(128, 8192, 8192),
    "product/linear_gelu/8192^3": linear(8192, 8192, 8192, gelu=True),
    "product/linear_gelu/16384x768x3072": linear(16384, 768, 3072, gelu=True),
    "product/linear/4096x768x50257": linear(4096, 768, 50257),
    "product/depthwise3/64x144x56": layer(
        lambda: nn.Conv2d(144, 144, 3, padding=1, groups=144), 64, 144, 56, 56, compile=False
    ),
    "product/conv3d/8x64x16x56": layer(
        lambda: nn.Conv3d(64, 64, 3, padding=1), 8, 64, 16, 56, 56, compile=False
    ),
    "attention/causal_8k_d128": attention(1, 32, 8, 8192, 8192, 128, causal=True, opset=23),
    "attention/causal_2k_d128_spelled": attention(4, 32, 8, 2048, 2048, 128, causal=True),
    "attention/full_4k_d64": attention(2, 16, 16, 4096, 4096, 64),
    "attention/full_512_d64": attention(32, 12, 12, 512, 512, 64),
    "attention/causal_4k_d256": attention(2, 8, 8, 4096, 4096, 256, causal=True, opset=23),
    "attention/decode_1x32k": attention(1, 32, 8, 1, 32768, 128, opset=23),
    "attention/decode_32x2k": attention(32, 32, 8, 1, 2048, 128, opset=23),
    "attention/f32_2k_d64": attention(2, 12, 12, 2048, 2048, 64, dtype="float32"),
    "memory/groupnorm_silu": layer(
        lambda: nn.Sequential(nn.GroupNorm(32, 256), nn.SiLU()), 2, 256, 256, 256
    ),
    "memory/log_softmax_128k": function(lambda x: F.log_softmax(x, -1), (512, 128256)),
    "memory/softmax_channels": function(lambda x: x.softmax(1), (16, 21, 375, 500)),
    "memory/argmax_vocabulary": function(lambda x: x.argmax(-1), (512, 128256)),
    "memory/cumsum_outer": function(lambda x: x.cumsum(0), (4096, 8192), dtype="float32"),
    "memory/transpose_odd": function(
        lambda x: (x.transpose(1, 2) + 1).contiguous(), (64, 1023, 769)
    ),
    "memory/pixel_shuffle": function(lambda x: F.pixel_shuffle(x.relu(), 2), (16, 256, 128, 128)),
    "memory/max_pool": function(lambda x: F.max_pool2d(x.relu(), 3, 2, 1), (64, 64, 112, 112)),
    "memory/preprocess": preprocess(64, 640),
    "memory/embedding_sum": embedding_sum(500_000, 128, 16384, 32, element_bytes=2),
}

CASES |= added(
    {
        "model/detector/8": layer(Detector, 8, 3, 640, 640, channels_last=True),
        "model/unet/4": layer(UNet, 4, 3, 256, 256, channels_last=True),
        "model/diffusion_block/2x640x64": diffusion_block(2, 640, 64),
        "model/lstm/128x32x512": lstm(128, 32, 512, layers=2),
        "product/depthwise_causal4/8x2048x2048": then(
            lambda: nn.Conv1d(2048, 2048, 4, padding=3, groups=2048),
            lambda x, conv: F.silu(conv(x)[..., :2048]),
            8,
            2048,
            2048,
            dtype="bfloat16",
            opset=23,
        ),
        "product/depthwise5_stride2/64x240x57": layer(
            lambda: nn.Sequential(nn.Conv2d(240, 240, 5, 2, 2, groups=240), nn.Hardswish()),
            64,
            240,
            57,
            57,
            channels_last=True,
        ),
        "product/depthwise7_nhwc/64x56x96": then(
            lambda: nn.Conv2d(96, 96, 7, padding=3, groups=96),
            lambda x, conv: conv(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).contiguous(),
            64,
            56,
            56,
            96,
            compile=False,
        ),
        "product/depthwise3d/8x96x16x40": layer(
            lambda: nn.Conv3d(96, 96, 3, padding=1, groups=96), 8, 96, 16, 40, 40, compile=False
        ),
        "product/grouped8/64x256x28": layer(
            lambda: nn.Sequential(nn.Conv2d(256, 256, 3, padding=1, groups=32), nn.ReLU()),
            64,
            256,
            28,
            28,
            channels_last=True,
        ),
        "product/linear_residual/8192x3072x1000": residual_linear(
            8192, 3072, 1000, dtype="bfloat16"
        ),
        "product/linear_residual/5000x1111x2049": residual_linear(
            5000, 1111, 2049, dtype="bfloat16"
        ),
        "attention/full_1k_d80": attention(16, 16, 16, 1024, 1024, 80, dtype="bfloat16"),
        "attention/causal_4k_d96": attention(2, 32, 32, 4096, 4096, 96, causal=True, opset=23),
        "attention/window_4k_d128": windowed_attention(
            1, 32, 4096, 128, window=1024, compile=False
        ),
        "attention/padded_1k_d64": padded_attention(16, 16, 1024, 64),
        "attention/capped_2k_d128": capped_attention(1, 16, 2048, 128, cap=50.0),
        "memory/average_pool": function(
            lambda x: F.avg_pool2d(x, 3, 1, 1), (64, 288, 35, 35), dtype="float32"
        ),
        "memory/reflect_pad": function(
            lambda x: F.pad(x, (3, 3, 3, 3), "reflect"), (8, 64, 255, 255)
        ),
        "memory/pixel_unshuffle": function(
            lambda x: pixel_unshuffle(x, 4) * 2, (32, 3, 720, 720), dtype="bfloat16"
        ),
        "memory/upsample_add": function(
            lambda x, skip: upsample(x) + skip, (16, 256, 50, 50), (16, 256, 100, 100)
        ),
    }
)
