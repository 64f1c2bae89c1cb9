# What building the wheel needs beyond environment.yml. The headers are the oldest Python's.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.10
  - typing_extensions  # For the stub generator.
  - pip
  - pip:
      - nanobind==3.1.0
      - nanobind-backend==1.0.0
