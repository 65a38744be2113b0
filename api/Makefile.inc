## The sources and headers of api/, one a line, as paths from the root.
api_sources = \
	api/adaptation.c \
	api/adaptation.h \
	api/adapter_file.c \
	api/carry.c \
	api/carry.h \
	api/checkpoint.c \
	api/context.c \
	api/dataset.c \
	api/descriptions.c \
	api/devices.c \
	api/files.c \
	api/handles.h \
	api/image_batches.c \
	api/image_batches.h \
	api/inputs.c \
	api/inputs.h \
	api/lazy.c \
	api/lazy_builders.c \
	api/merging.c \
	api/model.c \
	api/options.c \
	api/preprocessing.c \
	api/preprocessing.h \
	api/trainer.c \
	api/trainer.h \
	api/trainer_batch.c \
	api/trainer_loops.c
