## The sources and headers of generate/, one a line, as paths from the root.
generate_sources = \
	generate/chat.c \
	generate/chat.h \
	generate/embedding.c \
	generate/embedding.h \
	generate/examples.c \
	generate/examples.h \
	generate/generation_config.c \
	generate/generation_config.h \
	generate/generator.c \
	generate/generator.h \
	generate/language_model.c \
	generate/language_model.h \
	generate/model_files.c \
	generate/model_files.h \
	generate/recipe.c \
	generate/recipe.h \
	generate/sampler.c \
	generate/sampler.h \
	generate/sequence.c \
	generate/sequence.h \
	generate/text_model.c \
	generate/text_model.h \
	generate/trimming.c \
	generate/trimming.h
