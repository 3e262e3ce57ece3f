cmake_minimum_required(VERSION 3.20)
project(openmp_examples C)
find_package(unibin REQUIRED)

foreach(name report left-host spread jacobi)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE m)
  unibin_offload_openmp(${name})
endforeach()
