include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/fusecl)

install(DIRECTORY include/fusecl TYPE INCLUDE)
install(TARGETS fusecl fusecl_static EXPORT fusecl)
if(TARGET fusecl_clblast)
    install(TARGETS fusecl_clblast EXPORT fusecl)
    configure_file(cmake/fusecl-clblast.pc.in fusecl-clblast.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/fusecl-clblast.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
if(FUSECL_BUILD_CLI)
    install(TARGETS fusecl_cli)
endif()

# The package depends on no other, so its exported targets are all the configuration that it needs.
install(EXPORT fusecl NAMESPACE fusecl:: FILE fusecl-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(fusecl-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/fusecl-config-version.cmake DESTINATION ${package_folder})

# Its paths are relative to the file itself, so that they hold under `cmake --install --prefix`.
file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN FUSECL_SYSTEM_LIBRARIES " " system_libraries)
configure_file(cmake/fusecl.pc.in fusecl.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/fusecl.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
