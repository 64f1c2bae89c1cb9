# The compiler and every library but CUDA.
channels: [conda-forge, nodefaults]
dependencies:
  - gxx_impl_linux-64=15.3.0
  - binutils=2.46.1
  - sysroot_linux-64=2.28
  - libabseil=20260526.0
  - gtest=1.18.0
  - benchmark=1.9.5
  - libhwy=1.4.0
  - onednn=3.13.4=threadpool*
  - libprotobuf=7.35.1
  - libonnx=1.22.0
  - dlpack=1.3
  - nlohmann_json=3.12.0
  - xxhash=0.8.3
  - cli11=2.7.2
  - pcre2=10.47
  - patchelf=0.19.2
