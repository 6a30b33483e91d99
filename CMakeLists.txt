cmake_minimum_required(VERSION 3.22)
project(fusecl VERSION 0.1.0 DESCRIPTION "Runs ONNX models on OpenCL devices" LANGUAGES C)

option(FUSECL_BUILD_CLI "Build the fusecl command" ${PROJECT_IS_TOP_LEVEL})
option(FUSECL_BUILD_TESTS "Offer the target `tests`" OFF)
option(FUSECL_FETCH_DEPENDENCIES "Download nanopb, xxHash and the OpenCL headers" ${CMAKE_CROSSCOMPILING})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_definitions(_POSIX_C_SOURCE=200809L _FILE_OFFSET_BITS=64 CL_TARGET_OPENCL_VERSION=120)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wvla -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/kernels.cmake)

# The library is compiled once, for its shared and static forms and for the tests.
set(folders base model partition ir lower passes schedule codegen runtime api)
list(TRANSFORM folders REPLACE ".+" "src/\\0/*.c" OUTPUT_VARIABLE patterns)
file(GLOB sources CONFIGURE_DEPENDS ${patterns})
add_library(fusecl_objects OBJECT ${sources})
target_include_directories(fusecl_objects PUBLIC include src)
target_link_libraries(fusecl_objects PUBLIC fusecl_dependencies)
set_source_files_properties(src/api/version.c PROPERTIES COMPILE_DEFINITIONS VERSION="${PROJECT_VERSION}")
embed_kernels(fusecl_objects)

include(cmake/libraries.cmake)

if(FUSECL_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
