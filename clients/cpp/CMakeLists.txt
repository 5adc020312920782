cmake_minimum_required(VERSION 3.21)
project(envbridge VERSION 0.1.0 LANGUAGES CXX)

option(ENVBRIDGE_FOR_UNREAL "Install as an Unreal module. The next four options are then off by default" OFF)
if(ENVBRIDGE_FOR_UNREAL)
  set(by_default OFF)
  set(CMAKE_INSTALL_LIBDIR lib)
  install(FILES unreal/EnvBridge.Build.cs DESTINATION . COMPONENT unreal)
else()
  set(by_default ON)
endif()
option(ENVBRIDGE_WITH_GRPC "The gRPC lane (needs gRPC)" ${by_default})
option(ENVBRIDGE_WITH_OPENSSL "TLS on the tcp and shm lanes (needs OpenSSL 1.1.1 or later)" ${by_default})
option(ENVBRIDGE_WITH_ZLIB "Compression of images (needs zlib)" ${by_default})
# The SDK uses none, but a program that has RTTI needs it for the classes that it derives from.
option(ENVBRIDGE_WITH_RTTI "Type information, for programs that are built with it" ${by_default})
option(ENVBRIDGE_BUILD_EXAMPLES "The examples (need Box2D 2.4)" OFF)
option(ENVBRIDGE_BUILD_BENCHMARKS "envbridge_bench_simulator" OFF)
option(ENVBRIDGE_BUILD_TESTS "The programs that tests/cpp run" OFF)
option(ENVBRIDGE_SANITIZE "AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(ENVBRIDGE_WARNINGS_AS_ERRORS "Fail on any warning" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

# These reach only this folder's targets, and not a project that uses the SDK.
if(MSVC)
  add_compile_options(/W4 $<$<NOT:$<BOOL:${ENVBRIDGE_WITH_RTTI}>>:/GR-> /EHs-c-
                      $<$<BOOL:${ENVBRIDGE_WARNINGS_AS_ERRORS}>:/WX>)
  add_compile_definitions(_CRT_SECURE_NO_WARNINGS _HAS_EXCEPTIONS=0)
else()
  add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wsign-conversion -Wold-style-cast
                      -fno-exceptions $<$<NOT:$<BOOL:${ENVBRIDGE_WITH_RTTI}>>:-fno-rtti>
                      $<$<BOOL:${ENVBRIDGE_WARNINGS_AS_ERRORS}>:-Werror>)
endif()
if(ENVBRIDGE_SANITIZE)
  add_compile_options(-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)

add_library(envbridge STATIC
  src/action_log.cpp src/action_table.cpp src/arena_runner.cpp src/behavior.cpp src/behavior_runner.cpp
  src/behavior_runner_rows.cpp src/client.cpp src/column_filler.cpp src/dialler.cpp src/dtype.cpp src/executor.cpp
  src/executor_checks.cpp src/executor_real_time.cpp src/hello.cpp src/info_table.cpp src/layout.cpp
  src/local_actions.cpp src/local_play.cpp src/memory_file.cpp src/planned_step.cpp src/planned_tick.cpp
  src/policy/actor.cpp src/policy/head.cpp src/policy/inputs.cpp src/policy/json.cpp src/policy/json_fields.cpp
  src/policy/layers.cpp src/policy/network.cpp src/policy/policy.cpp src/population.cpp src/response.cpp src/route.cpp
  src/shared_memory.cpp src/simulator.cpp src/socket.cpp src/socket_dial.cpp src/socket_link.cpp src/space.cpp
  src/stream.cpp src/system.cpp src/text.cpp src/tick.cpp src/tls.cpp src/value.cpp src/value_codec.cpp src/wire.cpp)
add_library(envbridge::envbridge ALIAS envbridge)
include(GNUInstallDirs)
target_include_directories(envbridge PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                            $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(envbridge PUBLIC cxx_std_17)
# Engines load plugins as shared libraries.
set_target_properties(envbridge PROPERTIES POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(envbridge PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)

find_package(Threads REQUIRED)
target_link_libraries(envbridge PRIVATE Threads::Threads $<$<PLATFORM_ID:Windows>:ws2_32> $<$<PLATFORM_ID:Linux>:rt>)
if(ENVBRIDGE_WITH_GRPC)
  find_package(gRPC CONFIG REQUIRED)
  target_sources(envbridge PRIVATE src/grpc_link.cpp)
  set_source_files_properties(src/grpc_link.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_libraries(envbridge PRIVATE gRPC::grpc++)
  target_compile_definitions(envbridge PRIVATE ENVBRIDGE_WITH_GRPC)
endif()
if(ENVBRIDGE_WITH_OPENSSL)
  find_package(OpenSSL 1.1.1 REQUIRED)
  target_link_libraries(envbridge PRIVATE OpenSSL::SSL)
  target_compile_definitions(envbridge PRIVATE ENVBRIDGE_WITH_OPENSSL)
endif()
if(ENVBRIDGE_WITH_ZLIB)
  find_package(ZLIB REQUIRED)
  target_link_libraries(envbridge PRIVATE ZLIB::ZLIB)
  target_compile_definitions(envbridge PRIVATE ENVBRIDGE_WITH_ZLIB)
endif()

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/envbridge)
configure_package_config_file(cmake/envbridgeConfig.cmake.in envbridgeConfig.cmake INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file(envbridgeConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS envbridge EXPORT envbridgeTargets)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT envbridgeTargets NAMESPACE envbridge:: DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/envbridgeConfig.cmake ${PROJECT_BINARY_DIR}/envbridgeConfigVersion.cmake
        DESTINATION ${package_folder})

if(ENVBRIDGE_BUILD_EXAMPLES)
  find_package(box2d 2.4 REQUIRED)
  add_executable(envbridge_lander examples/lander.cpp)
  target_link_libraries(envbridge_lander PRIVATE envbridge box2d::box2d)
  add_executable(envbridge_motor examples/motor.cpp)
  target_link_libraries(envbridge_motor PRIVATE envbridge)
endif()
if(ENVBRIDGE_BUILD_BENCHMARKS)
  add_executable(envbridge_bench_simulator benchmarks/bench_simulator.cpp)
  target_link_libraries(envbridge_bench_simulator PRIVATE envbridge)
endif()
if(ENVBRIDGE_BUILD_TESTS)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/*.cpp)
  add_executable(envbridge_test_simulator ${test_sources})
  set_target_properties(envbridge_test_simulator PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  target_include_directories(envbridge_test_simulator PRIVATE src)
  target_link_libraries(envbridge_test_simulator PRIVATE envbridge)
endif()
