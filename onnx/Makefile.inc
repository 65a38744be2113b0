## The sources and headers of onnx/, one a line, as paths from the root.
onnx_sources = \
	onnx/model.h \
	onnx/tensor_file.h
