## The sources and headers of diagnose/, one a line, as paths from the root.
diagnose_sources = \
	diagnose/comparison.c \
	diagnose/comparison.h \
	diagnose/divergence.c \
	diagnose/divergence.h \
	diagnose/elements.h \
	diagnose/finite_differences.c \
	diagnose/finite_differences.h \
	diagnose/gradient_check.c \
	diagnose/gradient_check.h \
	diagnose/gradient_probe.c \
	diagnose/gradient_probe.h \
	diagnose/perturbation.c \
	diagnose/perturbation.h \
	diagnose/tensor_text.c \
	diagnose/tensor_text.h
