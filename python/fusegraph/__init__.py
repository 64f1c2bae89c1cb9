"""Fuses graphs of tensor ops into few kernels, for CUDA and the CPU.

`load` makes an ONNX model or a saved executable callable. `GraphBuilder`, the ops and `compile` do
the same for a graph of your own. `torch.compile(model, backend="fusegraph")` needs no import.
"""

from fusegraph import _native
from fusegraph import typing as typing
from fusegraph._load import load as load
from fusegraph._native import Dim as Dim
from fusegraph._native import Function as Function
from fusegraph._native import Graph as Graph
from fusegraph._native import GraphBuilder as GraphBuilder
from fusegraph._native import Plan as Plan
from fusegraph._native import ScoreIndices as ScoreIndices
from fusegraph._native import Tensor as Tensor
from fusegraph._native import compile as compile
from fusegraph._native.ops import *  # noqa: F403

__version__ = _native.version
