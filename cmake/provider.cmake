# libfusecl-onnxruntime, the plug-in for ONNX Runtime. It sees the public headers alone, and links to nothing of
# ONNX Runtime's.

find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(NOT ONNXRUNTIME_INCLUDE_DIR)
    message(STATUS "ONNXRUNTIME_INCLUDE_DIR is not set, so libfusecl-onnxruntime is not built")
    return()
endif()

file(GLOB sources CONFIGURE_DEPENDS src/provider/*.c)
add_library(fusecl_provider MODULE ${sources})
target_include_directories(fusecl_provider SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_link_libraries(fusecl_provider PRIVATE fusecl ${FUSECL_SYSTEM_LIBRARIES})
set_target_properties(fusecl_provider PROPERTIES OUTPUT_NAME fusecl-onnxruntime)
find_libraries_beside(fusecl_provider)
install(TARGETS fusecl_provider LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
