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

native_cppflags = $(shell $(PYTHON) -c 'import numpy, sysconfig; \
	print("-isystem", sysconfig.get_path("include"), "-isystem", numpy.get_include())')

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

clean-local:
	rm -rf site-packages
