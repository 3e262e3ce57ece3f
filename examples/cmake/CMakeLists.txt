# cmake -S . -B build -DCMAKE_PREFIX_PATH=<the SDK> && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(unibin_examples C)

set(UNIBIN_ARCH "sm_70,sm_80,ptx,gfx90a,host" CACHE STRING "The targets to build kernels for")
find_package(unibin REQUIRED)
add_compile_options(-Wall -Wextra -Werror)

add_executable(saxpy ../saxpy/main.c)
unibin_add_kernels(saxpy SOURCES ../saxpy/kernels.c)

# Kernels in a static library reach the programs that use them.
add_library(device_kernels STATIC)
set_target_properties(device_kernels PROPERTIES LINKER_LANGUAGE C)
unibin_add_kernels(device_kernels SOURCES ../devices/kernels.c)

foreach(program device-info on-gpu balance)
  add_executable(${program} ../devices/${program}.c)
  target_link_libraries(${program} PRIVATE device_kernels pthread)
endforeach()
