"""Real pretrained models, each made into a case that `onnxrun validate` can check."""
