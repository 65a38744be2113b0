## The Python package, which `make python-package` lays out in site-packages/. $(PYTHON) must have
## NumPy and cffi. The result suits any CPython from 3.11 on.
PYTHON = python3
package_dir = site-packages/onnxrun

native_sources = \
	python/native/borrowing.c \
	python/native/dlpack.c \
	python/native/module.c \
	python/native/native.h \
	python/native/results.c \
	python/native/run.c

EXTRA_DIST += $(native_sources) python/write_declarations.py

native_cppflags = $(shell $(PYTHON) -c 'import numpy, shlex, sysconfig; \
	print(shlex.join(["-isystem", sysconfig.get_path("include"), "-isystem", numpy.get_include()]))')

$(package_dir)/_native.abi3.so: $(native_sources) include/onnxrun.h | libonnxrun.la
	@$(MKDIR_P) $(package_dir)
	$(AM_V_CC)$(CC) -I$(top_srcdir) -I$(top_srcdir)/include $(native_cppflags) $(AM_CFLAGS) $(CFLAGS) \
		-shared -fPIC $(LDFLAGS) -o $@ $(filter %.c,$^) .libs/libonnxrun.so -Wl,-rpath,'$$ORIGIN'

$(package_dir)/_declarations.py: include/onnxrun.h python/write_declarations.py
	@$(MKDIR_P) $(package_dir)
	$(AM_V_GEN)$(PYTHON) $(srcdir)/python/write_declarations.py $(srcdir)/include/onnxrun.h $@

## The rest are links, so an edit needs no new build.
.PHONY: python-package
python-package: $(package_dir)/_native.abi3.so $(package_dir)/_declarations.py
	@find $(package_dir) -xtype l -delete
	@cp -Rsf $(abs_srcdir)/python/onnxrun site-packages/
	@ln -sf ../../.libs/libonnxrun.so.0 $(package_dir)/

## What a wheel adds to the Python sources, which `make wheel-files` lays out in wheel/. The library
## and the command are linked again, stripped and with a path to the package's folder. auditwheel
## moves the command to a folder beside that one.
wheel_link = $(CC) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -s

## $(call forwarder,NAME,LIBS) makes an empty library that depends on an optional one, and is what
## SHARED_LIBRARY(NAME, ...) opens first. So auditwheel sees the dependency and bundles it under a
## unique name, and yet it is loaded only when it is needed. MPI and CUDA must be the machine's own.
forwarder = $(if $(strip $2),$(wheel_link) -shared -o wheel/onnxrun/libonnxrun-$1.so \
	-Xlinker --no-as-needed $2)

.PHONY: wheel-files
wheel-files: python-package libonnxrun.o $(onnxrun_OBJECTS) libcommand.o
	rm -rf wheel
	$(MKDIR_P) wheel/onnxrun wheel/scripts
	cp $(package_dir)/_declarations.py wheel/onnxrun
	$(OBJCOPY) --strip-unneeded $(package_dir)/_native.abi3.so wheel/onnxrun/_native.abi3.so
	$(wheel_link) -shared -o wheel/onnxrun/libonnxrun.so.0 libonnxrun.o $(library_libs) \
		-Wl,-soname,libonnxrun.so.0,-rpath,'$$ORIGIN'
	$(wheel_link) -o wheel/scripts/onnxrun $(onnxrun_OBJECTS) $(onnxrun_LDADD) \
		-Wl,-rpath,'$$ORIGIN/../onnxrun'
	$(call forwarder,libarchive,$(LIBARCHIVE_LIBS))
	$(call forwarder,libzip,$(LIBZIP_LIBS))
	$(call forwarder,nettle,$(NETTLE_LIBS))
	$(call forwarder,openjpeg,$(OPENJPEG_LIBS))
	$(call forwarder,pcre2,$(PCRE2_LIBS))
	$(call forwarder,samplerate,$(SAMPLERATE_LIBS))
	$(call forwarder,sndfile,$(SNDFILE_LIBS))
	$(call forwarder,tiff,$(LIBTIFF_LIBS))
	$(call forwarder,webp,$(LIBWEBP_LIBS))

clean-local:
	rm -rf site-packages wheel
