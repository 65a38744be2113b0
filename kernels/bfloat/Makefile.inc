bfloat_sources = \
	kernels/bfloat/bfloat.h \
	kernels/bfloat/lower.c \
	kernels/bfloat/product.c

bfloat_simd_sources = \
	kernels/bfloat/loops.c \
	kernels/bfloat/matrix_unit.c
