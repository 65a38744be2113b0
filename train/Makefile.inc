## The sources and headers of train/, one a line, as paths from the root.
train_sources = \
	train/fingerprint.c \
	train/fingerprint.h \
	train/forward.c \
	train/forward.h \
	train/loss.c \
	train/loss.h \
	train/objective.c \
	train/objective.h \
	train/optimizer.c \
	train/optimizer.h \
	train/parameters.c \
	train/parameters.h \
	train/pictures.c \
	train/pictures.h \
	train/samples.c \
	train/samples.h \
	train/scalars.h \
	train/settings.c \
	train/settings.h \
	train/step.c \
	train/step.h \
	train/targets.c \
	train/targets.h \
	train/team.c \
	train/team.h
