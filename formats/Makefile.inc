## The sources and headers of formats/, one a line, as paths from the root.
formats_sources = \
	formats/byte_cursor.h \
	formats/byte_order.h \
	formats/gzip.c \
	formats/gzip.h \
	formats/idx.c \
	formats/idx.h \
	formats/image.c \
	formats/image.h \
	formats/image_bmp.c \
	formats/image_codecs.h \
	formats/image_jpeg.c \
	formats/image_jpeg2000.c \
	formats/image_png.c \
	formats/image_pnm.c \
	formats/image_resize.c \
	formats/image_tiff.c \
	formats/image_webp.c \
	formats/loaded_library.c \
	formats/loaded_library.h \
	formats/npy.c \
	formats/npy.h \
	formats/npy_strings.c \
	formats/npy_strings.h \
	formats/npz.c \
	formats/npz.h \
	formats/output_file.c \
	formats/output_file.h
