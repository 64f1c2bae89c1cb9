# clang with libFuzzer and the sanitizers, installed by the first `./dev fuzz`.
channels: [conda-forge, nodefaults]
dependencies:
  - clang-22=22.1.0
  - compiler-rt22=22.1.0
  - llvm-tools-22=22.1.0  # llvm-symbolizer, for stack traces
