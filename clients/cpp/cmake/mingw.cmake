# A toolchain file that builds for 64-bit Windows on Linux: cmake --toolchain clients/cpp/cmake/mingw.cmake
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
# Debian has two variants, and only the posix one has std::thread.
find_program(CMAKE_CXX_COMPILER NAMES x86_64-w64-mingw32-g++-posix x86_64-w64-mingw32-g++ REQUIRED)
# A program then needs none of MinGW's DLLs beside it.
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)

# This machine's own libraries are of no use to a Windows program.
set(CMAKE_FIND_ROOT_PATH /usr/x86_64-w64-mingw32 ${CMAKE_PREFIX_PATH})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENVBRIDGE_WITH_GRPC OFF CACHE BOOL "")
set(ENVBRIDGE_WITH_OPENSSL OFF CACHE BOOL "")
set(ENVBRIDGE_WITH_ZLIB OFF CACHE BOOL "")
