# Formatters and linters, installed on first use.
channels: [conda-forge, nodefaults]
dependencies:
  - clang-tools=22.1.0
  - clang-22=22.1.0  # clang-tools alone lacks clang's builtin headers
  - buildifier=8.5.1
  - python=3.11
  - ruff=0.16.9
  - mypy=2.3.0
  - shellcheck=0.11.0
