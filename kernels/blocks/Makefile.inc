blocks_sources = \
	kernels/blocks/blocks.h \
	kernels/blocks/matmul.c

blocks_simd_sources =
