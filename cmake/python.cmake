# The Python package is src/bindings/python/fusecl, with the libraries and the command in its folder `native`.

set(native fusecl)
foreach(target fusecl_clblast fusecl_cli)
    if(TARGET ${target})
        list(APPEND native ${target})
    endif()
endforeach()

if(SKBUILD)
    # A wheel has no symbolic links, so each library has one name.
    set_property(TARGET ${native} PROPERTY VERSION)
    set_property(TARGET ${native} PROPERTY SOVERSION)
    set_property(TARGET ${native} PROPERTY INSTALL_RPATH $ORIGIN)
    install(TARGETS ${native} DESTINATION fusecl/native COMPONENT python)
elseif(FUSECL_BUILD_TESTS)
    # The same, made of links, for PYTHONPATH=build/python.
    set(package ${PROJECT_BINARY_DIR}/python/fusecl)
    file(REMOVE_RECURSE ${package})
    file(MAKE_DIRECTORY ${package}/native)
    foreach(name libfusecl.so libfusecl-clblast.so fusecl)
        file(CREATE_LINK ${PROJECT_BINARY_DIR}/${name} ${package}/native/${name} SYMBOLIC)
    endforeach()
    file(GLOB sources CONFIGURE_DEPENDS src/bindings/python/fusecl/*)
    foreach(source IN LISTS sources)
        cmake_path(GET source FILENAME name)
        file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
    endforeach()
endif()
