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
	diagnose/inputs/axes.c \
	diagnose/inputs/axes.h \
	diagnose/inputs/names.c \
	diagnose/inputs/names.h \
	diagnose/inputs/search.c \
	diagnose/inputs/search.h \
	diagnose/inputs/solver.c \
	diagnose/inputs/solver.h \
	diagnose/inputs/trial.c \
	diagnose/inputs/trial.h \
	diagnose/inputs/uses.c \
	diagnose/inputs/uses.h \
	diagnose/inputs/values.c \
	diagnose/inputs/values.h \
	diagnose/perturbation.c \
	diagnose/perturbation.h \
	diagnose/tensor_text.c \
	diagnose/tensor_text.h
