blocks_sources = \
	kernels/blocks/blocks.h \
	kernels/blocks/matmul.c \
	kernels/blocks/packing.c \
	kernels/blocks/packing.h

blocks_simd_sources = \
	kernels/blocks/bytes.c \
	kernels/blocks/bytes_dot.c \
	kernels/blocks/floats.c \
	kernels/blocks/loops.h \
	kernels/blocks/tile.h \
	kernels/blocks/words.h
