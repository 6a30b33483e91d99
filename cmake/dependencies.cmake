# Defines fusecl_dependencies: all that the library compiles and links against. Of OpenCL that is the headers
# alone, since the driver is opened at run time. xxHash is used as a header too.

if(FUSECL_FETCH_DEPENDENCIES)
    include(FetchContent)
    # SOURCE_SUBDIR names a folder that does not exist, so that their own builds stay out of ours.
    FetchContent_Declare(nanopb SOURCE_SUBDIR none
        GIT_REPOSITORY https://github.com/nanopb/nanopb.git GIT_TAG 0.4.7)
    FetchContent_Declare(xxhash SOURCE_SUBDIR none
        GIT_REPOSITORY https://github.com/Cyan4973/xxHash.git GIT_TAG v0.8.1)
    FetchContent_Declare(opencl_headers SOURCE_SUBDIR none
        GIT_REPOSITORY https://github.com/KhronosGroup/OpenCL-Headers.git GIT_TAG v2023.02.06)
    FetchContent_MakeAvailable(nanopb xxhash opencl_headers)

    file(GLOB sources ${nanopb_SOURCE_DIR}/pb_*.c)
    add_library(fusecl_nanopb STATIC ${sources})
    set(NANOPB_INCLUDE_DIR ${nanopb_SOURCE_DIR})
    set(XXHASH_INCLUDE_DIR ${xxhash_SOURCE_DIR})
    set(OPENCL_INCLUDE_DIR ${opencl_headers_SOURCE_DIR})
else()
    find_path(NANOPB_INCLUDE_DIR pb_decode.h PATH_SUFFIXES nanopb REQUIRED)
    find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
    find_path(OPENCL_INCLUDE_DIR CL/cl.h REQUIRED)
    find_library(NANOPB_LIBRARY libprotobuf-nanopb.a REQUIRED)

    add_library(fusecl_nanopb STATIC IMPORTED)
    set_target_properties(fusecl_nanopb PROPERTIES IMPORTED_LOCATION ${NANOPB_LIBRARY})
endif()

if(NOT WIN32)
    set(FUSECL_SYSTEM_LIBRARIES -lm -ldl -pthread)
endif()

add_library(fusecl_dependencies INTERFACE)
target_include_directories(fusecl_dependencies SYSTEM
    INTERFACE ${NANOPB_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR} ${OPENCL_INCLUDE_DIR})
target_link_libraries(fusecl_dependencies INTERFACE fusecl_nanopb ${FUSECL_SYSTEM_LIBRARIES})
