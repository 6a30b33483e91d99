# A toolchain for 64-bit Arm Linux, with Debian's g++-aarch64-linux-gnu. FUSECL_SYSROOT, in the environment, may
# name a folder of unpacked arm64 packages to take the dependencies from.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

set(root /usr/aarch64-linux-gnu)
if(DEFINED ENV{FUSECL_SYSROOT})
    set(root $ENV{FUSECL_SYSROOT})
    set(CMAKE_SYSROOT ${root})
    set(ENV{PKG_CONFIG_SYSROOT_DIR} ${root})
    set(ENV{PKG_CONFIG_LIBDIR} ${root}/usr/lib/aarch64-linux-gnu/pkgconfig)
endif()
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${root})

set(CMAKE_FIND_ROOT_PATH ${root})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
