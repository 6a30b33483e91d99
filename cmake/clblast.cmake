# libfusecl-clblast, the companion library. It sees the public headers alone. It links to the system's CLBlast, and
# so to the system's OpenCL loader, or has a static CLBlast inside it, which calls the driver that fusecl opened.

if(FUSECL_FETCH_DEPENDENCIES)
    # CLBlast's own build wants a loader to link to, so its sources are compiled here.
    FetchContent_Declare(clblast SOURCE_SUBDIR none
        GIT_REPOSITORY https://github.com/CNugteren/CLBlast.git GIT_TAG 1.6.3)
    FetchContent_MakeAvailable(clblast)
    enable_language(CXX)
    set(CLBLAST_INCLUDE_DIR ${clblast_SOURCE_DIR}/include)
    file(GLOB_RECURSE sources ${clblast_SOURCE_DIR}/src/*.cpp)
    list(FILTER sources EXCLUDE REGEX "/src/(tuning/|pyclblast/|clblast_cuda|clblast_netlib)")
    add_library(fusecl_clblast_archive STATIC EXCLUDE_FROM_ALL ${sources})
    target_include_directories(fusecl_clblast_archive PRIVATE
        ${CLBLAST_INCLUDE_DIR} ${clblast_SOURCE_DIR}/src ${OPENCL_INCLUDE_DIR})
    target_compile_definitions(fusecl_clblast_archive PRIVATE OPENCL_API)
    target_compile_options(fusecl_clblast_archive PRIVATE -w)
    set(CLBLAST_LIBRARY fusecl_clblast_archive)
else()
    find_path(CLBLAST_INCLUDE_DIR clblast_c.h)
    find_library(CLBLAST_LIBRARY clblast)
    if(NOT CLBLAST_INCLUDE_DIR OR NOT CLBLAST_LIBRARY)
        message(STATUS "CLBlast was not found, so libfusecl-clblast is not built")
        return()
    endif()
endif()

add_library(fusecl_clblast SHARED src/backends/clblast.c src/backends/product.c)
add_library(fusecl::clblast ALIAS fusecl_clblast)
target_include_directories(fusecl_clblast SYSTEM PRIVATE ${CLBLAST_INCLUDE_DIR} ${OPENCL_INCLUDE_DIR})
target_compile_definitions(fusecl_clblast PRIVATE FUSECL_EXPORTS)
target_link_libraries(fusecl_clblast PUBLIC fusecl PRIVATE ${CLBLAST_LIBRARY} -pthread)
set_target_properties(fusecl_clblast PROPERTIES OUTPUT_NAME fusecl-clblast EXPORT_NAME clblast
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
find_libraries_beside(fusecl_clblast)

if(FUSECL_FETCH_DEPENDENCIES OR CLBLAST_LIBRARY MATCHES "\\.a$")
    enable_language(CXX)
    target_sources(fusecl_clblast PRIVATE src/backends/forward.c)
    target_compile_definitions(fusecl_clblast PRIVATE FORWARDS_OPENCL)
    target_link_options(fusecl_clblast PRIVATE
        LINKER:--no-undefined,--exclude-libs=ALL,--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
    set_target_properties(fusecl_clblast PROPERTIES LINKER_LANGUAGE CXX)
endif()
