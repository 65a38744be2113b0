## The onnxrun program. Uncomment these lines along with its first source.
## bin_PROGRAMS += onnxrun
## onnxrun_LDADD = $(program_libs) $(JANSSON_LIBS)
## onnxrun_SOURCES = cli/main.c
