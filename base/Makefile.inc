## The sources and headers of base/, one a line, as paths from the root.
base_sources = \
	base/arena.c \
	base/arena.h \
	base/arithmetic.h \
	base/array.c \
	base/array.h \
	base/compact_types.c \
	base/compact_types.h \
	base/container.c \
	base/container.h \
	base/cpu.c \
	base/cpu.h \
	base/device.h \
	base/error.c \
	base/error.h \
	base/memory.c \
	base/memory.h \
	base/number_text.c \
	base/number_text.h \
	base/pool.c \
	base/pool.h \
	base/stash.c \
	base/stash.h \
	base/storage.c \
	base/storage.h \
	base/string_tensor.c \
	base/string_tensor.h \
	base/table.c \
	base/table.h \
	base/tensor.c \
	base/tensor.h \
	base/text.c \
	base/text.h \
	base/types.c \
	base/types.h
