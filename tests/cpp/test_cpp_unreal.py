"""docs/unreal.md, as far as it can be tested with no Unreal: under stand-ins, and rules like the engine's."""

import json
import re
import subprocess

import pytest

from tests.support import cpp
from tests.support.pages import ROOT
from tests.support.running import require_program

pytestmark = pytest.mark.heavy

COMPILER = "x86_64-w64-mingw32-g++-posix"
STRICT = "-std=c++20 -fno-exceptions -fno-rtti -Werror -Wall -Wextra -Wundef -Wshadow -Wnon-virtual-dtor -Wconversion"

# These only stand in for the engine's: the names that the page uses, and macros that break careless headers.
ENGINE = """
#define TEXT(words) L##words
#define check(condition) @
#define verify(condition) @
#define ensure(condition) @
#define PI @
#define UE_LOG(category, level, format, text) static_cast<void>(text)
#define UTF8_TO_TCHAR(text) text
#define THIRD_PARTY_INCLUDES_START
#define THIRD_PARTY_INCLUDES_END

#include <envbridge/envbridge.h>

template <class T> struct TUniquePtr {
  T& operator*();
  T* operator->();
  void Reset();
};
template <class T, class... Parts> TUniquePtr<T> MakeUnique(Parts&&... parts) {
  static_cast<void>(T(parts...));
  return {};
}
template <class T> struct TArray {
  T* GetData();
  int Num() const;
};
using uint8 = unsigned char;
struct FString { const wchar_t* operator*() const; FString operator/(const wchar_t*) const; };
struct FPaths { static FString ProjectContentDir(); };
struct FFileHelper { static bool LoadFileToArray(TArray<uint8>&, const wchar_t*); };
struct FPlatformMisc { static void RequestExit(bool); };
struct EEndPlayReason { enum Type {}; };
struct UWorld;
extern bool GIsEditor;
struct FMyGame : envbridge::Simulator { explicit FMyGame(UWorld*); };
struct AActor {
  using Super = AActor;
  UWorld* GetWorld();
  void BeginPlay();
  void Tick(float);
  void EndPlay(EEndPlayReason::Type);
};
struct ABridgeActor : AActor {
  void BeginPlay();
  void Tick(float);
  void EndPlay(EEndPlayReason::Type);
  TUniquePtr<FMyGame> Game;
  TUniquePtr<envbridge::Client> Client;
  envbridge::Next Next = envbridge::Next::kHold;
};
"""


def test_the_pages_actor_compiles_and_no_windows_header_reaches_it(tmp_path):
    require_program(COMPILER)
    actor, shipping = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs" / "unreal.md").read_text("utf-8"), re.DOTALL)
    (tmp_path / "actor.cpp").write_text(f"{ENGINE}{actor}void Ship(envbridge::Options& Options) {{\n{shipping}}}\n")
    command = [COMPILER, *STRICT.split(), "-fsyntax-only", "-H", f"-I{cpp.SOURCE / 'include'}", tmp_path / "actor.cpp"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, re.sub(r"(?m)^[./].*\.(h|tcc)\n|^\..*\n", "", result.stderr)
    included = set(re.findall(r"([\w.]+)$", result.stderr, re.MULTILINE))
    assert "policy.h" in included
    assert not included & {"windows.h", "windef.h", "minwindef.h", "winnt.h", "winsock2.h"}


def test_the_option_gives_a_module_with_no_libraries_and_no_rtti(tmp_path):
    require_program("cmake")
    options = ["-DENVBRIDGE_FOR_UNREAL=ON", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    cpp.run_tool("cmake", "-S", cpp.SOURCE, "-B", tmp_path, *options)
    cpp.run_tool("cmake", "--install", tmp_path, "--component", "unreal", "--prefix", tmp_path / "EnvBridge")
    assert (tmp_path / "EnvBridge" / "EnvBridge.Build.cs").exists()
    command = json.loads((tmp_path / "compile_commands.json").read_bytes())[0]["command"]
    assert {"-fno-rtti", "-fno-exceptions", "-fPIC"} <= set(command.split())
    assert "ENVBRIDGE_WITH" not in command
