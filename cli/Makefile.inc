## The onnxrun program.
bin_PROGRAMS += onnxrun
onnxrun_LDADD = $(program_libs)
onnxrun_SOURCES = \
	cli/archive.c \
	cli/archive.h \
	cli/arguments.c \
	cli/arguments.h \
	cli/bench.c \
	cli/builtin.h \
	cli/colour.c \
	cli/colour.h \
	cli/columns.c \
	cli/columns.h \
	cli/commands.h \
	cli/dimensions.c \
	cli/dimensions.h \
	cli/display.c \
	cli/display.h \
	cli/draft.c \
	cli/draft.h \
	cli/elements.c \
	cli/elements.h \
	cli/file_guard.c \
	cli/file_guard.h \
	cli/flags.c \
	cli/flags.h \
	cli/folders.c \
	cli/folders.h \
	cli/gradcheck.c \
	cli/inputs.c \
	cli/inputs.h \
	cli/inspect.c \
	cli/job.c \
	cli/job.h \
	cli/labels.c \
	cli/labels.h \
	cli/late_library.h \
	cli/main.c \
	cli/merge.c \
	cli/messages.c \
	cli/messages.h \
	cli/ops.c \
	cli/overview.c \
	cli/overview.h \
	cli/pictures.c \
	cli/pictures.h \
	cli/ports.c \
	cli/ports.h \
	cli/preparation.c \
	cli/preparation.h \
	cli/profile.c \
	cli/profile.h \
	cli/progress.c \
	cli/progress.h \
	cli/random_tensor.c \
	cli/random_tensor.h \
	cli/ranking.c \
	cli/ranking.h \
	cli/report.c \
	cli/report.h \
	cli/reshaping.c \
	cli/reshaping.h \
	cli/result_files.c \
	cli/result_files.h \
	cli/result_sheet.c \
	cli/result_sheet.h \
	cli/results.c \
	cli/results.h \
	cli/run.c \
	cli/run_folder.c \
	cli/run_folder.h \
	cli/scratch.c \
	cli/scratch.h \
	cli/settings.h \
	cli/sheets.c \
	cli/sheets.h \
	cli/shelf.c \
	cli/shelf.h \
	cli/sounds.c \
	cli/sounds.h \
	cli/standard_input.c \
	cli/standard_input.h \
	cli/standard_output.c \
	cli/standard_output.h \
	cli/string_inputs.c \
	cli/string_inputs.h \
	cli/summary.c \
	cli/summary.h \
	cli/tensor_files.c \
	cli/tensor_files.h \
	cli/timeline.c \
	cli/timeline.h \
	cli/timing.c \
	cli/timing.h \
	cli/train/adapting.c \
	cli/train/adapting.h \
	cli/train/answers.c \
	cli/train/answers.h \
	cli/train/checkpoints.c \
	cli/train/classes.c \
	cli/train/classes.h \
	cli/train/command.c \
	cli/train/curve.c \
	cli/train/curve.h \
	cli/train/data.c \
	cli/train/data.h \
	cli/train/log.c \
	cli/train/log.h \
	cli/train/loop.c \
	cli/train/plot.c \
	cli/train/ranks.c \
	cli/train/ranks.h \
	cli/train/run.h \
	cli/train/setup.c \
	cli/train/setup.h \
	cli/unicode.c \
	cli/unicode.h \
	cli/validate/cases.c \
	cli/validate/cases.h \
	cli/validate/check.c \
	cli/validate/check.h \
	cli/validate/command.c \
	cli/validate/comparison.c \
	cli/validate/comparison.h \
	cli/validate/crew.c \
	cli/validate/crew.h \
	cli/validate/data_set.c \
	cli/validate/data_set.h \
	cli/validate/divergence.c \
	cli/validate/divergence.h \
	cli/validate/manifest.c \
	cli/validate/manifest.h \
	cli/validate/reports.c \
	cli/validate/reports.h \
	cli/validate/tolerances.c \
	cli/validate/tolerances.h \
	cli/validate/worker.c \
	cli/validate/worker.h

dist_man1_MANS = cli/onnxrun.1

## bash-completion loads the file that has the command's name.
completionsdir = $(datadir)/bash-completion/completions
dist_completions_DATA = cli/completion/onnxrun

## The built-in model, written out as C.
builtin_model = models/fashion/fashion-mnist.onnx
nodist_onnxrun_SOURCES = cli/builtin.c
EXTRA_DIST += $(builtin_model)
CLEANFILES += cli/builtin.c

cli/builtin.c: $(builtin_model)
	$(AM_V_GEN)$(MKDIR_P) cli && { \
		echo '#include "cli/builtin.h"' && \
		echo 'const unsigned char builtin_fashion_mnist[] = {' && \
		od -An -v -tu1 $(srcdir)/$(builtin_model) | sed 's/[0-9][0-9]*/&,/g' && \
		echo '};' && \
		echo 'const size_t builtin_fashion_mnist_size = sizeof builtin_fashion_mnist;'; \
	} >$@.new && mv $@.new $@
