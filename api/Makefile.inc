## The sources and headers of api/, one a line, as paths from the root.
api_sources = \
	api/adaptation.c \
	api/adaptation.h \
	api/adapter_file.c \
	api/checkpoint.c \
	api/dataset.c \
	api/files.c \
	api/image_batches.c \
	api/image_batches.h \
	api/lazy.c \
	api/lazy_builders.c \
	api/merging.c \
	api/preprocessing.c \
	api/preprocessing.h \
	api/trainer.c \
	api/trainer.h \
	api/trainer_batch.c \
	api/trainer_loops.c
