# libfusecl-jni, with all of fusecl inside it. The classes in src/bindings/java are for the application to compile.

if(WIN32 AND CMAKE_CROSSCOMPILING)
    return()
elseif(NOT ANDROID)
    find_package(JNI QUIET)
    if(NOT JAVA_INCLUDE_PATH)
        return()
    endif()
endif()

add_library(fusecl-jni SHARED src/bindings/java/jni.c)
target_include_directories(fusecl-jni SYSTEM PRIVATE ${JAVA_INCLUDE_PATH} ${JAVA_INCLUDE_PATH2})
target_link_libraries(fusecl-jni PRIVATE fusecl_static)
