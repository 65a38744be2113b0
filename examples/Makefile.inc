## Each example is a program that is built but not installed, in three lines:
## noinst_PROGRAMS += examples/classify
## examples_classify_SOURCES = examples/classify.c
## examples_classify_LDADD = $(program_libs)
