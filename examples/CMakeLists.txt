# This builds within fusecl, and also alone, against an installed copy.
cmake_minimum_required(VERSION 3.22)
project(fusecl_examples C)

if(PROJECT_IS_TOP_LEVEL)
    find_package(fusecl 0.1 REQUIRED)
endif()

foreach(program classify generate)
    add_executable(${program} ${program}.c)
    target_link_libraries(${program} PRIVATE fusecl::fusecl)
endforeach()

# A backend needs OpenCL's headers, but not its library.
find_path(OPENCL_INCLUDE_DIR CL/cl.h REQUIRED)
add_library(example_backend STATIC backend.c)
target_include_directories(example_backend SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
target_link_libraries(example_backend PRIVATE fusecl::fusecl m)
