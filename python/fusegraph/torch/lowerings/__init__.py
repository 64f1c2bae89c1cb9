"""ATen's operators in terms of our ops."""

from fusegraph.torch.lowerings import factories, indexing, layers, pointwise, reductions, views
from fusegraph.torch.lowerings.call import LOWERINGS

__all__ = ["LOWERINGS", "factories", "indexing", "layers", "pointwise", "reductions", "views"]
