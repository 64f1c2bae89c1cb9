# For building the wheel on a machine without CUDA 13 and cuDNN. Only the headers are used.
channels: [conda-forge, nodefaults]
dependencies:
  - cuda-version=13.0
  - cuda-cccl
  - cuda-crt-dev_linux-64
  - cuda-cudart-dev
  - cuda-nvrtc-dev
  - cuda-nvtx-dev
  - libcublas-dev
  - libcudnn-dev
