#!/bin/sh
# Builds static libraries for Windows from Debian's sources, in build-windows/root. apt keeps its state beside
# that, so the system does not change.
set -eu
top=$(cd "$(dirname "$0")/.." && pwd)
root=$top/build-windows/root
work=$top/build-windows/sources
[ ! -e "$root/lib/libzip.a" ] || exit 0
echo "Building nanopb, cJSON, cmocka and libzip for Windows"
rm -rf "$work"
mkdir -p "$work/lists/partial" "$root/include" "$root/lib"
cd "$work"

# shellcheck disable=SC2016
apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Component: main' | sort -u >sources.list
apt="apt-get -qq -oDir::Etc::SourceList=$work/sources.list -oDir::Etc::SourceParts=- -oDir::State::Lists=$work/lists
    -oDir::Cache=$work -oAPT::Sandbox::User=$(id -un)"
$apt update
$apt source nanopb cjson cmocka libzip >log

# NAME, and then its sources and options.
archive() {
    name=$1
    shift
    x86_64-w64-mingw32-gcc -O2 -w -c "$@"
    x86_64-w64-mingw32-ar rcs "$root/lib/lib$name.a" ./*.o
    rm ./*.o
}
archive protobuf-nanopb nanopb-*/pb_*.c
archive cjson -DCJSON_HIDE_SYMBOLS cjson-*/cJSON.c
archive cmocka -DHAVE_SIGNAL_H -DHAVE_INTTYPES_H -DHAVE_MALLOC_H -I"$(echo cmocka-*/include)" cmocka-*/src/cmocka.c
cp nanopb-*/pb*.h cjson-*/cJSON.h cmocka-*/include/cmocka.h "$root/include"
cp -r /usr/include/CL /usr/include/stb /usr/include/xxhash.h "$root/include"

for option in BUILD_SHARED_LIBS BUILD_TOOLS BUILD_REGRESS BUILD_EXAMPLES BUILD_DOC ENABLE_WINDOWS_CRYPTO \
    ENABLE_GNUTLS ENABLE_MBEDTLS ENABLE_OPENSSL ENABLE_BZIP2 ENABLE_LZMA ENABLE_ZSTD; do
    set -- "$@" "-D$option=OFF"
done
cmake -S libzip-*/ -B zip -G Ninja --toolchain "$top/cmake/windows.cmake" --install-prefix "$root" \
    -DCMAKE_BUILD_TYPE=MinSizeRel -Wno-dev --no-warn-unused-cli "$@" >>log
cmake --build zip --target install >>log
