## What the operators for classical models, text and pictures are built on, one file a line.
onnx_sources += \
	onnx/ops/forest.h \
	onnx/ops/forest_read.c \
	onnx/ops/forest_walk.c \
	onnx/ops/lists.c \
	onnx/ops/lists.h \
	onnx/ops/ml.c \
	onnx/ops/ml.h \
	onnx/ops/ml_svm.c \
	onnx/ops/regex.c \
	onnx/ops/regex.h \
	onnx/ops/tokens.c \
	onnx/ops/tokens.h \
	onnx/ops/utf8.c \
	onnx/ops/utf8.h

formats_sources += \
	formats/byte_cursor.h \
	formats/image_any.c \
	formats/image_any.h \
	formats/image_bmp.c \
	formats/image_jpeg2000.c \
	formats/image_pnm.c \
	formats/image_tiff.c \
	formats/image_webp.c \
	formats/loaded_library.c \
	formats/loaded_library.h
