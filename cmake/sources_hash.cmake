# Gives `target` the string sources_hash, which changes with any of the library's sources. A stored plan is read
# only by a library that would have made the same. The build runs this file as a script.

if(CMAKE_SCRIPT_MODE_FILE)
    include(${LIST})
    foreach(path IN LISTS paths)
        file(SHA256 ${path} hash)
        string(APPEND hashes ${hash})
    endforeach()
    string(SHA256 hash ${hashes})
    file(WRITE ${OUTPUT} "const char sources_hash[] = \"${hash}\";\n")
    return()
endif()

function(embed_sources_hash target)
    list(TRANSFORM ARGN REPLACE ".+" "src/\\0/*.[ch]" OUTPUT_VARIABLE patterns)
    file(GLOB paths CONFIGURE_DEPENDS ${patterns} src/backends/*.[ch] kernels/*.cl)
    set(folder ${PROJECT_BINARY_DIR}/generated)
    file(CONFIGURE OUTPUT ${folder}/sources.cmake CONTENT "set(paths [[@paths@]])\n" @ONLY)
    add_custom_command(OUTPUT ${folder}/sources_hash.c
        COMMAND ${CMAKE_COMMAND} -DLIST=${folder}/sources.cmake -DOUTPUT=${folder}/sources_hash.c
            -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
        DEPENDS ${paths} ${folder}/sources.cmake VERBATIM)
    target_sources(${target} PRIVATE ${folder}/sources_hash.c)
endfunction()
