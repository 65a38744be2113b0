## Each example is a program that is built but not installed.
noinst_PROGRAMS += examples/infer
examples_infer_SOURCES = examples/infer.c
examples_infer_LDADD = $(program_libs)

noinst_PROGRAMS += examples/autodiff
examples_autodiff_SOURCES = examples/autodiff.c
examples_autodiff_LDADD = $(program_libs)

noinst_PROGRAMS += examples/finetune
examples_finetune_SOURCES = examples/finetune.c
examples_finetune_LDADD = $(program_libs)

noinst_PROGRAMS += examples/generate
examples_generate_SOURCES = examples/generate.c
examples_generate_LDADD = $(program_libs)

noinst_PROGRAMS += examples/compare
examples_compare_SOURCES = examples/compare.c
examples_compare_LDADD = $(program_libs)

noinst_PROGRAMS += examples/custom_operator
examples_custom_operator_SOURCES = examples/custom_operator.c
examples_custom_operator_LDADD = $(program_libs) -lm
