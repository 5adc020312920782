"""The installed C++ SDK, with all its dependencies. docs/cpp.md builds and installs one with none."""

import re

import pytest

import bridge
from tests.support import cpp
from tests.support.pages import ROOT, blocks_of

pytestmark = pytest.mark.heavy

PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(game CXX)
find_package(envbridge 0.1 REQUIRED)
add_executable(game {source})
target_link_libraries(game PRIVATE envbridge::envbridge)
target_compile_options(game PRIVATE -fno-exceptions -fno-rtti)
target_link_options(game PRIVATE -fsanitize=address,undefined)
"""


def test_another_project_finds_the_package_and_dials_over_grpc(tmp_path, server):
    cpp.run_tool("cmake", "--install", cpp.build(), "--prefix", tmp_path / "sdk")
    (tmp_path / "CMakeLists.txt").write_text(PROJECT.format(source=cpp.SOURCE / "benchmarks" / "bench_simulator.cpp"))
    cpp.run_tool("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={tmp_path / 'sdk'}")
    cpp.run_tool("cmake", "--build", tmp_path / "build")
    server.launch([str(tmp_path / "build" / "game"), "5", "2", "uint8", "4", "3", "--transport", "grpc"])
    with bridge.VectorEnv(server) as envs:
        envs.reset()
        observations, rewards, *_ = envs.step(envs.action_space.sample())
    assert observations.shape == (5, 4, 3)
    assert observations.ravel().tolist() == [place * 97 % 251 for place in range(60)]
    assert rewards.tolist() == [1] * 5


def test_the_public_headers_include_only_the_standard_library_and_each_other():
    headers = "".join(path.read_text() for path in (cpp.SOURCE / "include").rglob("*.h"))
    included = re.findall(r"#include (.*)", headers)
    assert included
    assert [name for name in included if not re.fullmatch(r'<\w+>|"envbridge/\w+\.h"', name)] == []


def test_the_manuals_fragments_compile(tmp_path):
    blocks = blocks_of(ROOT / "docs" / "cpp.md")
    fragments = [f"{{\n{code}}}\n" for directive, language, code in blocks if (directive, language) == ("", "cpp")]
    assert fragments
    head = '#include "envbridge/envbridge.h"\nvoid run(envbridge::Simulator& game, int place, std::int64_t speed)'
    (tmp_path / "page.cpp").write_text(f"#include <cstdio>\n{head} {{\n{''.join(fragments)}}}\n")
    cpp.run_tool("g++", "-std=c++17", "-fsyntax-only", f"-I{cpp.SOURCE / 'include'}", tmp_path / "page.cpp")


def test_the_version_is_the_packages():
    assert f"project(envbridge VERSION {bridge.__version__} " in (cpp.SOURCE / "CMakeLists.txt").read_text()
