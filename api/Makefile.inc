## The sources and headers of api/, one a line, as paths from the root.
api_sources = \
	api/adaptation.c \
	api/arguments.h \
	api/audio.c \
	api/bundles.c \
	api/checkpoints.c \
	api/contexts.c \
	api/custom_operators.c \
	api/datasets.c \
	api/diagnosis.c \
	api/early_stopping.c \
	api/file_source.c \
	api/file_source.h \
	api/generators.c \
	api/gradient_check.c \
	api/images.c \
	api/lazy.c \
	api/made_up_inputs.c \
	api/models.c \
	api/options.c \
	api/tensors.c \
	api/text_and_csv.c \
	api/text_models.c \
	api/tokenizers.c \
	api/trainer.c \
	api/version.c
