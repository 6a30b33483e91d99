# libfusecl-clblast, the companion library. It sees the public headers alone.

find_path(CLBLAST_INCLUDE_DIR clblast_c.h)
find_library(CLBLAST_LIBRARY clblast)
if(NOT CLBLAST_INCLUDE_DIR OR NOT CLBLAST_LIBRARY)
    message(STATUS "CLBlast was not found, so libfusecl-clblast is not built")
    return()
endif()

add_library(fusecl_clblast SHARED src/backends/clblast.c src/backends/product.c)
add_library(fusecl::clblast ALIAS fusecl_clblast)
target_include_directories(fusecl_clblast SYSTEM PRIVATE ${CLBLAST_INCLUDE_DIR} ${OPENCL_INCLUDE_DIR})
target_link_libraries(fusecl_clblast PUBLIC fusecl PRIVATE ${CLBLAST_LIBRARY} -pthread)
set_target_properties(fusecl_clblast PROPERTIES OUTPUT_NAME fusecl-clblast EXPORT_NAME clblast
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH $ORIGIN)
