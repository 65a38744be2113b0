reference_sources = \
	kernels/reference/reference.h
