# Apart from environment.yml, because conda's Bazel pins an Abseil of its own.
channels: [conda-forge, nodefaults]
dependencies:
  - bazel=7.7.1
  - openjdk=21
