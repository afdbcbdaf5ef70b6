# Settings for the build of HiGHS, which CMake reads as its toolchain file.

# Header parsing dominates the compile time, so this is a unity build.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 8)
set(CMAKE_UNITY_BUILD_UNIQUE_ID HIGHS_UNITY_ID)

# Without this, a mutex crashes under the older msvcp140.dll that some Pythons load first.
if(CMAKE_HOST_WIN32)
  add_compile_definitions(_DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR)
endif()
