# The shared and the static library. Both show an application the names fusecl_* and no others.

add_library(fusecl SHARED)
target_link_libraries(fusecl PRIVATE fusecl_objects)
target_link_options(fusecl PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
set_target_properties(fusecl PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# Visibility means nothing in an archive. So the objects and nanopb are linked into one object first, in which
# the internal names can be made local.
set(merged ${PROJECT_BINARY_DIR}/fusecl.o)
add_custom_command(OUTPUT ${merged}
    COMMAND ${CMAKE_LINKER} -r -o ${merged} $<TARGET_OBJECTS:fusecl_objects> $<TARGET_FILE:fusecl_nanopb>
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=fusecl_* ${merged}
    DEPENDS fusecl_objects fusecl_nanopb $<TARGET_OBJECTS:fusecl_objects>
    COMMAND_EXPAND_LISTS VERBATIM)
add_library(fusecl_static STATIC ${merged})
target_link_libraries(fusecl_static INTERFACE ${FUSECL_SYSTEM_LIBRARIES})
set_target_properties(fusecl_static PROPERTIES OUTPUT_NAME fusecl LINKER_LANGUAGE C)

foreach(library fusecl fusecl_static)
    target_include_directories(${library} INTERFACE
        $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    add_library(fusecl::${library} ALIAS ${library})
endforeach()

# A target has one search path, built or installed. Where CMake is to change it at installation, it first gives it an
# empty entry, and the loader then takes libraries from the working directory.
function(find_libraries_beside target)
    set_property(TARGET ${target} PROPERTY INSTALL_RPATH $ORIGIN ${ARGN})
    set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()
