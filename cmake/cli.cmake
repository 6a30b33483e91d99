# The fusecl command. It sees the public headers alone.

find_path(CJSON_INCLUDE_DIR cJSON.h PATH_SUFFIXES cjson REQUIRED)
find_library(CJSON_LIBRARY cjson REQUIRED)
find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb REQUIRED)
find_path(ZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(fusecl_cli ${sources})
target_include_directories(fusecl_cli SYSTEM
    PRIVATE ${CJSON_INCLUDE_DIR} ${STB_INCLUDE_DIR} ${ZIP_INCLUDE_DIR} ${NANOPB_INCLUDE_DIR})
target_link_libraries(fusecl_cli PRIVATE fusecl fusecl_nanopb ${CJSON_LIBRARY} ${ZIP_LIBRARY} m)
if(WIN32)
    enable_language(RC)
    target_sources(fusecl_cli PRIVATE src/cli/fusecl.rc)
endif()
if(TARGET fusecl_clblast)
    target_link_libraries(fusecl_cli PRIVATE fusecl_clblast)
    target_compile_definitions(fusecl_cli PRIVATE HAS_CLBLAST)
endif()

file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(fusecl_cli PROPERTIES OUTPUT_NAME fusecl)
find_libraries_beside(fusecl_cli $ORIGIN/${to_libraries})
