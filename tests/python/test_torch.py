"""torch.compile(backend="fusegraph")."""

import copy
import gc

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from fusegraph.torch import fallbacks, plans


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    fallbacks(clear=True)


def compiled(function, **options):
    return torch.compile(function, backend="fusegraph", fullgraph=True, **options)


def left_to_pytorch():
    return {fallback.op for fallback in fallbacks()}


class Transformer(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.embedding = nn.Embedding(50, 32)
        self.norm = nn.LayerNorm(32)
        self.qkv, self.out = nn.Linear(32, 96), nn.Linear(32, 32)
        self.mlp = nn.Sequential(
            nn.Linear(32, 64), nn.GELU(), nn.Dropout(dropout), nn.Linear(64, 32)
        )
        self.head = nn.Linear(32, 50)
        self.dropout = nn.Dropout(dropout)

    def forward(self, ids):
        x = self.dropout(self.embedding(ids))
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, 2, 16)).permute(2, 0, 3, 1, 4)
        ratio = self.dropout.p * self.training
        seen = F.scaled_dot_product_attention(q, k, v, dropout_p=ratio, is_causal=True)
        x = x + self.out(seen.transpose(1, 2).flatten(2))
        return self.head(x + self.mlp(x))


def convolutional():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(8, 8, 3, groups=8), nn.GroupNorm(2, 8), nn.SiLU(), nn.AdaptiveAvgPool2d(1),
    )  # fmt: skip


@torch.no_grad()
def test_one_graph_serves_every_size_with_nothing_left(device):
    model = Transformer().to(device).eval()
    ours = compiled(model, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for shape in ((2, 7), (5, 40), (3, 3)):
            ids = torch.randint(50, shape, device=device)
            assert_close(ours(ids), model(ids))
    assert fallbacks() == []
    assert "ttention" in str(plans()[-1])


@pytest.mark.parametrize("mask_dtype", [torch.bool, torch.float32])
@torch.no_grad()
def test_attention_stays_whole_whatever_kernel_pytorch_has(device, mask_dtype):
    def function(q, kv, mask):
        y = F.scaled_dot_product_attention(
            q, kv, kv, attn_mask=mask.permute(2, 0, 1), enable_gqa=True
        )
        return y, F.scaled_dot_product_attention(q, kv[:1, :1], kv[:1, :1])

    q, kv = torch.randn(2, 4, 9, 16, device=device), torch.randn(2, 2, 7, 16, device=device)
    mask = torch.randn(9, 7, 4, device=device).relu().to(mask_dtype)
    mask[3] = 0
    assert_close(compiled(function)(q, kv, mask), function(q, kv, mask), check_stride=True)
    assert any("Attention" in str(plan) for plan in plans())


@torch.no_grad()
def test_pytorchs_own_transformer_layer(device):
    layer = nn.TransformerDecoderLayer(32, 2, 64, batch_first=True).to(device).eval()
    x, mask = torch.randn(2, 7, 32, device=device), torch.ones(7, 7, device=device).triu(1).bool()
    assert_close(compiled(layer)(x, x * 2, mask), layer(x, x * 2, mask))
    assert fallbacks() == []


@pytest.mark.parametrize("dynamic", [False, True])
@torch.no_grad()
def test_layouts_are_eagers(device, dynamic):
    model = convolutional().to(device, memory_format=torch.channels_last).eval()
    x = torch.randn(2, 3, 12, 10, device=device).contiguous(memory_format=torch.channels_last)

    def function(x):
        return model(x).flatten(1), model[0](x), x[:, 1:, ::2] + 1

    assert_close(compiled(function, dynamic=dynamic)(x), function(x), check_stride=True)
    assert fallbacks() == []


@torch.no_grad()
def test_weights_that_a_gpu_joins_or_lays_out_at_each_launch(device):
    depthwise = nn.Conv2d(32, 32, 3, padding=1, groups=32).to(device)
    linears = nn.ModuleList(nn.Linear(32, 16 * i) for i in (1, 2, 3)).to(device)

    def function(x):
        pixels = depthwise(x.sin()).movedim(1, -1).flatten(0, 2)
        return [linear(pixels) for linear in linears]

    ours, x = compiled(function), torch.randn(2, 32, 24, 24, device=device)
    for _ in range(2):
        assert_close(ours(x), function(x))
        depthwise.weight.data.neg_()
        linears[1].weight.data.neg_()


@torch.no_grad()
def test_any_change_of_a_weight_is_seen(device):
    model = convolutional().to(device).eval()
    ours, x = compiled(model), torch.randn(2, 3, 8, 8, device=device)
    other = convolutional().to(device)
    for change in (
        lambda: None,
        lambda: model[0].weight.mul_(2),
        lambda: model[1].running_var.data.add_(1),  # This moves no version counter.
        lambda: setattr(model[4].weight, "data", torch.randn_like(model[4].weight)),
        lambda: model.load_state_dict(other.state_dict()),
    ):
        change()
        assert_close(ours(x), model(x))


@pytest.mark.parametrize("dynamic", [False, True])
def test_mutation_and_aliasing(device, dynamic):
    def function(cache, row, position, count):
        before = cache.sum(0)
        cache.index_copy_(1, position, row)
        cache[0, :2] += 1
        count += 1
        twice = cache * 2
        return before, cache[1], twice, twice.T

    def arguments():
        torch.manual_seed(1)
        return [
            x.to(device)
            for x in (torch.rand(3, 8), torch.rand(3, 1), torch.tensor([5]), torch.tensor(0))
        ]

    ours, theirs = arguments(), arguments()
    results = compiled(function, dynamic=dynamic)(*ours)
    assert_close((results, ours), (function(*theirs), theirs))
    assert results[1].data_ptr() == ours[0][1].data_ptr()
    assert results[2].data_ptr() == results[3].data_ptr()
    assert fallbacks() == []


def test_inputs_that_overlap(device):
    def function(a, b):
        a.add_(1)
        return a[1:] * b[:-1]

    ours, theirs = torch.arange(6.0, device=device), torch.arange(6.0, device=device)
    assert_close(
        (compiled(function)(ours[1:], ours[:-1]), ours), (function(theirs[1:], theirs[:-1]), theirs)
    )


def test_numbers_that_change_between_calls(device):
    def function(x, start, step, factor):
        return x[start : start + 2] * factor + step + x.mean() / x.shape[0] ** 0.5

    ours = compiled(function, dynamic=True)
    for size, *numbers in ((9, 2, -5, 0.5), (12, 7, 1 << 41, -3.0), (30, 3, 4, 2.5)):
        x = torch.randn(size, device=device)
        assert_close(ours(x, *numbers), function(x, *numbers))


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)
def test_the_rest_runs_in_pytorch_and_is_listed(device):
    def function(x):
        ordered = (x * 2).sort().values
        return ordered.exp().T, x[x > 0].sin().sum(), torch.fft.fft(x).abs() + 1

    ours = compiled(function)
    for x in (torch.randn(3, 5, device=device), -torch.ones(3, 5, device=device)):
        assert_close(ours(x), function(x))
    [sort] = [fallback for fallback in fallbacks() if "sort" in fallback.op]
    assert sort.reason == "it has no lowering" and "test_torch.py" in sort.place
    assert not any(op.startswith(("aten.mul", "aten.exp", "aten.sin")) for op in left_to_pytorch())


def test_an_index_out_of_range_raises():
    table = torch.randn(4, 2)
    ours = compiled(lambda ids: F.embedding(ids, table))
    for wrong in (4, -1):
        with pytest.raises(IndexError, match="out of range in aten.embedding"):
            ours(torch.tensor([0, wrong]))
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        compiled(lambda x: 6 // x)(torch.tensor([1, 0]))


def test_options():
    x = torch.randn(64)
    compiled(lambda x: x.exp().sin(), options={"fusion": "none"})(x)
    assert plans()[-1].num_kernels == 2
    with pytest.raises(Exception, match="not \\['magic'\\]"):
        compiled(torch.cos, options={"magic": 1})(x)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_transformer_with_dropout_trains_as_in_eager_mode(device, dynamic):
    theirs = Transformer(dropout=0.1).to(device)
    model = copy.deepcopy(theirs)
    ours, ids = compiled(model, dynamic=dynamic), torch.randint(50, (4, 9), device=device)

    def step(function, seed):
        torch.manual_seed(seed)
        function.zero_grad()
        loss = F.cross_entropy(function(ids).transpose(1, 2), ids)
        loss.backward()
        gradients = [weight.grad for weight in function.parameters()]
        torch.optim.SGD(function.parameters(), lr=0.5).step()
        return loss, gradients

    losses = []
    for seed in range(10):
        result = step(ours, seed)
        assert_close(result, step(theirs, seed), rtol=1e-4, atol=1e-5)
        losses.append(result[0].item())
    assert losses[-1] < losses[0] / 2
    assert all(
        "dropout" in op or "attention" in op or "embedding" in op for op in left_to_pytorch()
    )


def test_a_convolutional_network_trains_under_autocast_as_in_eager_mode(device):
    theirs = convolutional().to(device)
    model, x = copy.deepcopy(theirs), torch.randn(4, 3, 12, 12, device=device)
    for function in (compiled(model), theirs):
        with torch.autocast(device, torch.bfloat16):
            function(x).square().sum().backward()
    assert_close(list(model.buffers()), list(theirs.buffers()), rtol=0.02, atol=0.002)
    assert_close(model[5].weight.grad, theirs[5].weight.grad, rtol=0.05, atol=0.02)


@torch.no_grad()
def test_a_captured_call_sees_new_inputs_and_weights(gpu):
    model = Transformer().cuda().half().eval()
    ours, ids = compiled(model), torch.randint(50, (2, 16), device="cuda")
    ours(ids)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = ours(ids)
    del ours
    torch.compiler.reset()
    gc.collect()
    ids.random_(50)
    model.qkv.weight.mul_(0.5)
    graph.replay()
    assert_close(y, model(ids), rtol=0.01, atol=0.01)
