## The sources and headers of runtime/, one a line, as paths from the root.
runtime_sources = \
	runtime/accelerator.h \
	runtime/allotment.c \
	runtime/allotment.h \
	runtime/backend.h \
	runtime/binding.c \
	runtime/binding.h \
	runtime/cache.c \
	runtime/cache.h \
	runtime/describe.c \
	runtime/describe.h \
	runtime/evaluate.c \
	runtime/evaluate.h \
	runtime/faults.h \
	runtime/fuse.c \
	runtime/fuse.h \
	runtime/host_step.c \
	runtime/kernel.h \
	runtime/lower.c \
	runtime/lower_outputs.c \
	runtime/lowering.h \
	runtime/mirror.c \
	runtime/mirror.h \
	runtime/placement.c \
	runtime/placement.h \
	runtime/plan.c \
	runtime/plan.h \
	runtime/segment.c \
	runtime/segment.h \
	runtime/session.c \
	runtime/session.h \
	runtime/trace.c \
	runtime/trace.h \
	runtime/view.c \
	runtime/view.h \
	runtime/weights.c \
	runtime/weights.h
