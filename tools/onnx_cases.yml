# What the runner of the ONNX project's node tests needs, installed on first use.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - numpy=2.4.6
  - safetensors=0.8.0
