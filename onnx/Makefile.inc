## The sources and headers of onnx/, one a line, as paths from the root.
onnx_sources = \
	onnx/call.c \
	onnx/call.h \
	onnx/external_data.c \
	onnx/external_data.h \
	onnx/foreign_file.c \
	onnx/foreign_file.h \
	onnx/load_attributes.c \
	onnx/load_graph.c \
	onnx/load_operators.c \
	onnx/loader.h \
	onnx/model.c \
	onnx/model.h \
	onnx/node_order.c \
	onnx/operators.c \
	onnx/operators.h \
	onnx/ops/activations.c \
	onnx/ops/attention.c \
	onnx/ops/constants.c \
	onnx/ops/control.c \
	onnx/ops/elementwise.c \
	onnx/ops/indexing.c \
	onnx/ops/matrices.c \
	onnx/ops/movement.c \
	onnx/ops/normalizations.c \
	onnx/ops/reductions.c \
	onnx/ops/resize.c \
	onnx/ops/shapes.c \
	onnx/ops/windows.c \
	onnx/program.h \
	onnx/tensor_file.c \
	onnx/tensor_file.h \
	onnx/tensor_proto.c \
	onnx/tensor_proto.h \
	onnx/tracer.c \
	onnx/wire.c \
	onnx/wire.h
