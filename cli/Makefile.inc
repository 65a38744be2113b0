## The onnxrun program.
bin_PROGRAMS += onnxrun
onnxrun_LDADD = libcommand.o $(library_libs)
onnxrun_SOURCES = \
	cli/builtin.h \
	cli/commands/bench.c \
	cli/commands/commands.h \
	cli/commands/embed.c \
	cli/commands/generate.c \
	cli/commands/gradcheck.c \
	cli/commands/inspect.c \
	cli/commands/merge.c \
	cli/commands/ops.c \
	cli/commands/run.c \
	cli/commands/run_batches.c \
	cli/commands/run_batches.h \
	cli/commands/run_folder.c \
	cli/commands/run_folder.h \
	cli/commands/run_text.c \
	cli/commands/run_text.h \
	cli/commands/tokenize.c \
	cli/elements.c \
	cli/elements.h \
	cli/file_guard.c \
	cli/file_guard.h \
	cli/flags/flags.c \
	cli/flags/flags.h \
	cli/flags/table.c \
	cli/flags/table.h \
	cli/flags/values.c \
	cli/flags/values.h \
	cli/folders.c \
	cli/folders.h \
	cli/input/arguments.c \
	cli/input/arguments.h \
	cli/input/dimensions.c \
	cli/input/dimensions.h \
	cli/input/files/audio.c \
	cli/input/files/audio.h \
	cli/input/files/columns.c \
	cli/input/files/columns.h \
	cli/input/files/csv.c \
	cli/input/files/csv.h \
	cli/input/files/images.c \
	cli/input/files/images.h \
	cli/input/files/standard_input.c \
	cli/input/files/standard_input.h \
	cli/input/files/tensors.c \
	cli/input/files/tensors.h \
	cli/input/inputs.c \
	cli/input/inputs.h \
	cli/input/labels.c \
	cli/input/labels.h \
	cli/input/ports.c \
	cli/input/ports.h \
	cli/input/preprocessing.c \
	cli/input/preprocessing.h \
	cli/input/reshaping.c \
	cli/input/reshaping.h \
	cli/input/string_inputs.c \
	cli/input/string_inputs.h \
	cli/input/texts.c \
	cli/input/texts.h \
	cli/job.c \
	cli/job.h \
	cli/main.c \
	cli/messages.c \
	cli/messages.h \
	cli/output/colour.c \
	cli/output/colour.h \
	cli/output/continuation.c \
	cli/output/continuation.h \
	cli/output/display.c \
	cli/output/display.h \
	cli/output/files/chrome_trace.c \
	cli/output/files/chrome_trace.h \
	cli/output/files/model_copy.c \
	cli/output/files/model_copy.h \
	cli/output/files/result_csv.c \
	cli/output/files/result_csv.h \
	cli/output/files/result_files.c \
	cli/output/files/result_files.h \
	cli/output/files/saved_case.c \
	cli/output/files/saved_case.h \
	cli/output/files/standard_output.c \
	cli/output/files/standard_output.h \
	cli/output/files/text_file.c \
	cli/output/files/text_file.h \
	cli/output/overview.c \
	cli/output/overview.h \
	cli/output/profile.c \
	cli/output/profile.h \
	cli/output/progress.c \
	cli/output/progress.h \
	cli/output/ranking.c \
	cli/output/ranking.h \
	cli/output/report.c \
	cli/output/report.h \
	cli/output/results.c \
	cli/output/results.h \
	cli/output/summary.c \
	cli/output/summary.h \
	cli/scratch.c \
	cli/scratch.h \
	cli/settings.h \
	cli/timing.c \
	cli/timing.h \
	cli/train/adapting.c \
	cli/train/adapting.h \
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
	cli/train/losses.c \
	cli/train/losses.h \
	cli/train/masks.c \
	cli/train/masks.h \
	cli/train/mpi.c \
	cli/train/mpi.h \
	cli/train/plot.c \
	cli/train/records.c \
	cli/train/records.h \
	cli/train/run.h \
	cli/train/setup.c \
	cli/train/setup.h \
	cli/train/targets.c \
	cli/train/targets.h \
	cli/train/text_data.c \
	cli/train/text_data.h \
	cli/unicode.c \
	cli/unicode.h \
	cli/validate/archive.c \
	cli/validate/archive.h \
	cli/validate/case_files.c \
	cli/validate/case_files.h \
	cli/validate/cases.c \
	cli/validate/cases.h \
	cli/validate/check.c \
	cli/validate/check.h \
	cli/validate/command.c \
	cli/validate/data_set.c \
	cli/validate/data_set.h \
	cli/validate/manifest.c \
	cli/validate/manifest.h \
	cli/validate/reports.c \
	cli/validate/reports.h \
	cli/validate/tolerances.c \
	cli/validate/tolerances.h \
	cli/validate/worker.c \
	cli/validate/worker.h \
	cli/validate/worker_pool.c \
	cli/validate/worker_pool.h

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
