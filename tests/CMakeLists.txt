# Each tests/FOLDER/NAME_test.c or NAME_test.py is the test FOLDER/NAME. A C test is also the target
# FOLDER_NAME_test.

set(FUSECL_TEST_CACHE ${PROJECT_BINARY_DIR}/cache CACHE PATH "Where the tests keep compiled kernels")
set(FUSECL_TEST_PYTHON python3 CACHE STRING "A Python with the packages of tests/requirements.txt")

find_path(CMOCKA_INCLUDE_DIR cmocka.h REQUIRED)
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

# GCC 12's LeakSanitizer can misread where a loaded library keeps its thread-local data, and then crashes at exit.
function(register_test path)
    string(REGEX REPLACE "_test\\..*" "" name ${path})
    add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_property(TEST ${name} PROPERTY ENVIRONMENT
        FUSECL=${PROJECT_BINARY_DIR}/fusecl
        FUSECL_BUILD=${PROJECT_BINARY_DIR}
        POCL_CACHE_DIR=${FUSECL_TEST_CACHE}/pocl
        LOCPATH=${CMAKE_CURRENT_BINARY_DIR}
        XDG_CACHE_HOME=${FUSECL_TEST_CACHE}
        LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/support/leaks.supp:print_suppressions=0
        ASAN_OPTIONS=intercept_tls_get_addr=0
        UBSAN_OPTIONS=print_stacktrace=1
        TSAN_OPTIONS=ignore_noninstrumented_modules=1
        PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}:${PROJECT_BINARY_DIR}/python)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC EXCLUDE_FROM_ALL ${sources} $<TARGET_OBJECTS:fusecl_objects>)
target_include_directories(test_support PUBLIC .)
target_include_directories(test_support SYSTEM PUBLIC ${CMOCKA_INCLUDE_DIR})
target_link_libraries(test_support PUBLIC ${CMOCKA_LIBRARY} fusecl_dependencies)
target_include_directories(test_support PUBLIC $<TARGET_PROPERTY:fusecl_objects,INTERFACE_INCLUDE_DIRECTORIES>)

add_library(stand_in MODULE EXCLUDE_FROM_ALL support/stand_in/driver.c)
target_link_libraries(stand_in PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(test_support stand_in)
add_custom_target(tests)
if(WIN32)
    set(OPENCL_LOADER OpenCL.dll)
    set(stand_in_path $<TARGET_FILE_NAME:stand_in>)
    target_link_libraries(test_support PUBLIC -l:libwinpthread.a)
else()
    find_library(OPENCL_LOADER libOpenCL.so.1 REQUIRED)
    set(stand_in_path $<TARGET_FILE:stand_in>)
    add_library(strict_layer MODULE EXCLUDE_FROM_ALL support/stand_in/layer.c)
    # A locale whose decimal point is a comma.
    add_custom_command(OUTPUT de_DE.UTF-8/LC_NUMERIC COMMAND localedef -i de_DE -f UTF-8 ./de_DE.UTF-8)
    add_custom_target(locale DEPENDS de_DE.UTF-8/LC_NUMERIC)
    add_dependencies(tests strict_layer locale)
endif()
target_compile_definitions(stand_in PRIVATE LOADER="${OPENCL_LOADER}")
target_compile_definitions(test_support PRIVATE LOADER="${OPENCL_LOADER}" STAND_IN="${stand_in_path}")

file(GLOB paths CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.c)
if(NOT TARGET fusecl_clblast)
    list(REMOVE_ITEM paths backends/clblast_test.c)
endif()
if(WIN32) # these need forks, symbolic links, locales or glibc's heap
    list(FILTER paths EXCLUDE REGEX
        "api/footprint|codegen/arithmetic|engine/shapes|model/reader|runtime/(cache|fork|sharing)")
endif()
foreach(path IN LISTS paths)
    string(REGEX REPLACE "(.*)/(.*)\\.c" "\\1_\\2" target ${path})
    add_executable(${target} EXCLUDE_FROM_ALL ${path})
    target_link_libraries(${target} PRIVATE test_support)
    add_dependencies(tests ${target})
    register_test(${path} ${target})
endforeach()

# A backend's test has its own copy of the library, and so of the backend.
target_sources(backends_example_test PRIVATE ../examples/backend.c)
target_include_directories(backends_example_test PRIVATE ../examples)
if(TARGET fusecl_clblast)
    # CLBlast is tested in the form that phones have: static, with its calls forwarded.
    find_library(CLBLAST_ARCHIVE libclblast.a REQUIRED)
    target_sources(backends_clblast_test PRIVATE
        ../src/backends/clblast.c ../src/backends/forward.c ../src/backends/product.c)
    target_compile_definitions(backends_clblast_test PRIVATE FORWARDS_OPENCL)
    target_include_directories(backends_clblast_test SYSTEM PRIVATE ${CLBLAST_INCLUDE_DIR})
    target_link_libraries(backends_clblast_test PRIVATE ${CLBLAST_ARCHIVE} -l:libstdc++.so.6)
endif()

if(WIN32)
    return()
endif()

add_executable(evaluate EXCLUDE_FROM_ALL conformance/evaluate.c)
target_link_libraries(evaluate PRIVATE test_support)
add_dependencies(tests evaluate)

# The preset `fuzz` links these to libFuzzer. Otherwise they replay files.
add_custom_target(fuzzers)
add_dependencies(tests fuzzers)
foreach(name model npy cache)
    add_executable(fuzz_${name} EXCLUDE_FROM_ALL fuzz/${name}.c)
    target_link_libraries(fuzz_${name} PRIVATE test_support)
    add_dependencies(fuzzers fuzz_${name})
    if(CMAKE_C_FLAGS MATCHES fuzzer-no-link)
        target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    else()
        target_sources(fuzz_${name} PRIVATE fuzz/replay.c)
    endif()
endforeach()
target_sources(fuzz_model PRIVATE fuzz/protobuf.c)
target_sources(fuzz_npy PRIVATE ../src/cli/npy.c ../src/cli/npz.c)
target_include_directories(fuzz_npy SYSTEM PRIVATE ${CJSON_INCLUDE_DIR} ${ZIP_INCLUDE_DIR})
target_link_libraries(fuzz_npy PRIVATE ${ZIP_LIBRARY})

file(GLOB paths CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.py)
foreach(path IN LISTS paths)
    register_test(${path} ${FUSECL_TEST_PYTHON} -B -m pytest -q -p no:cacheprovider tests/${path})
endforeach()

# The longest start first, so that no core waits for them at the end.
set_property(TEST runtime/oclgrind runtime/others cli/files conformance/cases PROPERTY COST 100)

# pytest's status for a file that has skipped itself.
set_property(TEST package/wheel package/windows python/torch runtime/others PROPERTY SKIP_RETURN_CODE 5)
