integer_sources = \
	kernels/integer/depthwise.c \
	kernels/integer/factors.h \
	kernels/integer/integer.h \
	kernels/integer/loops.c \
	kernels/integer/loops.h \
	kernels/integer/pointwise.c \
	kernels/integer/pooling.c \
	kernels/integer/product.c \
	kernels/integer/staging.c \
	kernels/integer/step.c \
	kernels/integer/step.h \
	kernels/integer/weights.c

integer_simd_sources = \
	kernels/integer/simd/bytes.c \
	kernels/integer/simd/bytes.h \
	kernels/integer/simd/ending.h \
	kernels/integer/simd/pairs.c \
	kernels/integer/simd/quads.c \
	kernels/integer/simd/words.h
