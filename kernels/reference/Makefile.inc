reference_sources = \
	kernels/reference/fft.c \
	kernels/reference/fft.h \
	kernels/reference/fourier.c \
	kernels/reference/kernels.h \
	kernels/reference/movement.c \
	kernels/reference/number.c \
	kernels/reference/order.c \
	kernels/reference/pointwise.c \
	kernels/reference/random.h \
	kernels/reference/reduce.c \
	kernels/reference/reference.c \
	kernels/reference/reference.h \
	kernels/reference/window.c
