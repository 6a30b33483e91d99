cmake_minimum_required(VERSION 3.22)
project(fusecl VERSION 0.1.0 DESCRIPTION "Runs ONNX models on OpenCL devices" LANGUAGES C)

option(FUSECL_BUILD_CLI "Build the fusecl command" ${PROJECT_IS_TOP_LEVEL})
option(FUSECL_BUILD_CLBLAST "Build libfusecl-clblast, if CLBlast is found" ON)
option(FUSECL_BUILD_TESTS "Offer the target `tests`" OFF)
option(FUSECL_FETCH_DEPENDENCIES "Download nanopb, xxHash, the OpenCL headers and CLBlast" ${CMAKE_CROSSCOMPILING})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_definitions(_POSIX_C_SOURCE=200809L _FILE_OFFSET_BITS=64 CL_TARGET_OPENCL_VERSION=120)
add_compile_options(-Wall -Wextra -Wshadow -Wvla -ffunction-sections -fdata-sections)
add_compile_options($<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes>)
add_link_options(LINKER:--gc-sections)
if(ANDROID)
    add_link_options(LINKER:-z,max-page-size=16384)
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/kernels.cmake)
include(cmake/sources_hash.cmake)

# The library is compiled once, for its shared and static forms and for the tests.
set(folders base model partition ir lower passes kernel codegen schedule runtime engine tune api)
list(TRANSFORM folders REPLACE ".+" "src/\\0/*.c" OUTPUT_VARIABLE patterns)
file(GLOB sources CONFIGURE_DEPENDS ${patterns})
add_library(fusecl_objects OBJECT ${sources})
target_include_directories(fusecl_objects PUBLIC include src)
target_link_libraries(fusecl_objects PUBLIC fusecl_dependencies)
set_source_files_properties(src/api/version.c PROPERTIES COMPILE_DEFINITIONS VERSION="${PROJECT_VERSION}")
embed_kernels(fusecl_objects)
embed_sources_hash(fusecl_objects ${folders})

# All is compiled for size, but for what runs in each inference or for each element of a constant. Failures
# leave by longjmp, which needs no unwind tables, and debuggers have their own.
list(FILTER sources EXCLUDE REGEX "/src/((base|engine|runtime)/[a-z_]+|ir/(evaluate|expr|scalar)|model/onnx_tensor)\\.c$")
set_source_files_properties(${sources} PROPERTIES
    COMPILE_OPTIONS "$<$<NOT:$<CONFIG:Debug>>:-Os;-fno-asynchronous-unwind-tables>")

include(cmake/libraries.cmake)
if(FUSECL_BUILD_CLBLAST)
    include(cmake/clblast.cmake)
endif()
include(cmake/java.cmake)
if(FUSECL_BUILD_CLI)
    include(cmake/cli.cmake)
endif()
if(PROJECT_IS_TOP_LEVEL AND FUSECL_BUILD_CLI)
    add_subdirectory(examples)
endif()
include(cmake/install.cmake)
include(cmake/python.cmake)

if(FUSECL_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
