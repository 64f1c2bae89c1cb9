# Ray, and the clients and oracle of tests/serving. check_serving.py adds Triton.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pip
  - pip:
      - huggingface-hub==2.8.0
      - onnx==1.24.0
      - onnxruntime==1.32.0
      - psutil
      - pytest
      - ray[data,serve]==2.61.0
      - tokenizers==1.0.1
      - tritonclient[grpc,http]==2.76.0
