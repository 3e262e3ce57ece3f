# Needs the SDK's bin on PATH, and its lib/pkgconfig on PKG_CONFIG_PATH.
ARCH ?= sm_70,sm_80,ptx,gfx90a,host
CFLAGS += -O2 -Wall -Wextra -Werror $(shell pkg-config --cflags unibin)

saxpy: main.o kernels.o
	linker-wrapper $(CC) $(LDFLAGS) $^ -o $@

kernels.o: kernels.c
	packager compile $< --arch $(ARCH) --depfile kernels.d -o $@

-include kernels.d
