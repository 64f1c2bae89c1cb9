"""The peer: ONNX Runtime as a model of Triton's Python back end."""

import json
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        on_gpu = arguments["model_instance_kind"] == "GPU"
        if on_gpu:
            onnxruntime.preload_dlls()
        provider = "CUDAExecutionProvider" if on_gpu else "CPUExecutionProvider"
        path = Path(arguments["model_repository"], arguments["model_version"], "model.onnx")
        # Any attention but cuDNN's, which takes 70 ms to plan each new shape.
        options = {"sdpa_kernel": 7} if on_gpu else {}
        self.session = onnxruntime.InferenceSession(path, providers=[(provider, options)])
        if self.session.get_providers()[0] != provider:
            raise RuntimeError(f"this ONNX Runtime has no {provider}")
        self.names = [x.name for x in self.session.get_inputs()]
        self.step = int(json.loads(arguments["model_config"])["parameters"]["step"]["string_value"])

    def execute(self, requests: list[Any]) -> list[Any]:
        """Requests share a run if their lengths round up to the same multiple of the step."""
        rows = [
            [np.from_dlpack(triton.get_input_tensor_by_name(request, name)) for name in self.names]
            for request in requests
        ]

        def steps(i: int) -> int:
            return -(-rows[i][0].shape[1] // self.step)

        responses = [None] * len(requests)
        for _, members in groupby(sorted(range(len(rows)), key=steps), steps):
            group = list(members)
            padded = np.zeros((3, len(group), max(rows[i][0].shape[1] for i in group)), np.int64)
            for row, i in enumerate(group):
                padded[:, row : row + 1, : rows[i][0].shape[1]] = rows[i]
            [embeddings] = self.session.run(None, dict(zip(self.names, padded, strict=True)))
            for row, i in enumerate(group):
                output = triton.Tensor.from_dlpack("embedding", embeddings[row : row + 1])
                responses[i] = triton.InferenceResponse([output])
        return responses
