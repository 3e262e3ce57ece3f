# Needs the SDK's bin on PATH, and its lib/pkgconfig on PKG_CONFIG_PATH. Then: make && python3 saxpy.py
ARCH ?= sm_70,sm_80,ptx,gfx90a,host
CFLAGS += -O2 -fPIC -Wall -Wextra -Werror $(shell pkg-config --cflags unibin)

libsaxpy.so: library.o kernels.o
	linker-wrapper $(CC) -shared $(LDFLAGS) $^ -o $@

kernels.o: ../saxpy/kernels.c
	packager compile $< --arch $(ARCH) -o $@
