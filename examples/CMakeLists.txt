# This builds within fusecl, and also alone, against an installed copy.
cmake_minimum_required(VERSION 3.22)
project(fusecl_examples C)

if(PROJECT_IS_TOP_LEVEL)
    find_package(fusecl 0.1 REQUIRED)
endif()

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE fusecl::fusecl)
