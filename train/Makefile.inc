## The sources and headers of train/, one a line, as paths from the root.
train_sources = \
	train/expression.h
