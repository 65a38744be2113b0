## The unit tests of onnx/ and their helpers, one file a line, as paths from the root.
onnx_tests = \
	tests/onnx/load/test_facts.c \
	tests/onnx/trace/test_operation_text.c \
	tests/onnx/weights/test_weights.c
