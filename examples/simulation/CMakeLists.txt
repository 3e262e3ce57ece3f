cmake_minimum_required(VERSION 3.20)
project(simulation C)

set(UNIBIN_ARCH "sm_70,sm_80,ptx,gfx90a,host" CACHE STRING "The targets to build kernels for")
find_package(unibin REQUIRED)
set(CMAKE_INSTALL_RPATH "$ORIGIN")

add_library(fields STATIC fields/fields.c)
unibin_add_kernels(fields SOURCES fields/kernels.c)

add_library(particles SHARED particles/particles.c)
unibin_add_kernels(particles SOURCES particles/kernels.c)

add_executable(simulation main.c)
target_link_libraries(simulation PRIVATE fields particles m)
install(TARGETS simulation particles RUNTIME DESTINATION . LIBRARY DESTINATION .)
