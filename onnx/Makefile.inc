## The sources and headers of onnx/, one a line, as paths from the root.
onnx_sources = \
	onnx/apply.c \
	onnx/apply.h \
	onnx/attribute_text.c \
	onnx/attribute_text.h \
	onnx/call.c \
	onnx/call.h \
	onnx/container_file.c \
	onnx/container_file.h \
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
	onnx/ops/attention.h \
	onnx/ops/constants.c \
	onnx/ops/containers.c \
	onnx/ops/control.c \
	onnx/ops/detection.c \
	onnx/ops/determinant.c \
	onnx/ops/einsum.c \
	onnx/ops/elementwise.c \
	onnx/ops/flex_attention.c \
	onnx/ops/forest.h \
 \
	onnx/ops/forest_read.c \
 \
	onnx/ops/forest_walk.c \
 \
	onnx/ops/fourier.c \
	onnx/ops/images.c \
	onnx/ops/indexing.c \
	onnx/ops/linear_attention.c \
	onnx/ops/lists.c \
 \
	onnx/ops/lists.h \
 \
	onnx/ops/loops.c \
	onnx/ops/losses.c \
	onnx/ops/matrices.c \
	onnx/ops/microsoft.c \
	onnx/ops/microsoft.h \
	onnx/ops/microsoft_attention.c \
	onnx/ops/microsoft_blocks.c \
	onnx/ops/microsoft_layers.c \
	onnx/ops/microsoft_quantization.c \
	onnx/ops/ml.c \
 \
	onnx/ops/ml.h \
 \
	onnx/ops/ml_features.c \
	onnx/ops/ml_labels.c \
	onnx/ops/ml_linear.c \
	onnx/ops/ml_maps.c \
	onnx/ops/ml_svm.c \
 \
	onnx/ops/ml_trees.c \
	onnx/ops/movement.c \
	onnx/ops/ngrams.c \
	onnx/ops/normalizations.c \
	onnx/ops/ordering.c \
	onnx/ops/placement.c \
	onnx/ops/quantization.c \
	onnx/ops/random.c \
	onnx/ops/recurrent.c \
	onnx/ops/reductions.c \
	onnx/ops/regex.c \
 \
	onnx/ops/regex.h \
 \
	onnx/ops/regions.c \
	onnx/ops/resize.c \
	onnx/ops/sampling.c \
	onnx/ops/shapes.c \
	onnx/ops/signal.c \
	onnx/ops/strings.c \
	onnx/ops/taps.c \
	onnx/ops/taps.h \
	onnx/ops/time_steps.c \
	onnx/ops/tokens.c \
 \
	onnx/ops/tokens.h \
 \
	onnx/ops/training.c \
	onnx/ops/utf8.c \
 \
	onnx/ops/utf8.h
 \
	onnx/ops/windows.c \
	onnx/ops/windows.h \
	onnx/program.h \
	onnx/repeat.c \
	onnx/repeat.h \
	onnx/rewrite.c \
	onnx/rewrite.h \
	onnx/save.c \
	onnx/tensor_file.c \
	onnx/tensor_file.h \
	onnx/tensor_proto.c \
	onnx/tensor_proto.h \
	onnx/tracer.c \
	onnx/weight_roles.c \
	onnx/weights.h \
	onnx/wire.c \
	onnx/wire.h
