# The neighbours that the wheel is tested beside. This PyTorch loads shared builds of the very
# protobuf and Abseil that we hold, which is the hardest case.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13
  - pillow
  - pip
  - pytest
  - pytorch-cpu=2.14.1
  - pip:
      - expecttest==0.3.0  # For PyTorch's operator samples.
      - jax==0.10.2
      - mypy==2.3.0
      - onnx==1.22.0
      - onnxruntime==1.30.0
