# Gives `target` the text of each kernels/NAME.cl as the string kernel_source_NAME, declared in "kernels.h".
# The files are generated while configuring, so that editors and clang-tidy find them before any build.
function(embed_kernels target)
    file(GLOB paths CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*.cl)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${paths})

    foreach(path IN LISTS paths)
        cmake_path(GET path STEM name)
        file(READ ${path} hex HEX)
        string(REGEX REPLACE ".." "\\\\x\\0" escaped "${hex}")
        string(APPEND declarations "extern const char kernel_source_${name}[];\n")
        string(APPEND definitions "const char kernel_source_${name}[] = \"${escaped}\";\n")
    endforeach()

    set(folder ${PROJECT_BINARY_DIR}/generated)
    file(CONFIGURE OUTPUT ${folder}/kernels.h CONTENT "#pragma once\n@declarations@" @ONLY)
    file(CONFIGURE OUTPUT ${folder}/kernels.c CONTENT "#include \"kernels.h\"\n@definitions@" @ONLY)
    target_sources(${target} PRIVATE ${folder}/kernels.c)
    target_include_directories(${target} PUBLIC ${folder})
endfunction()
