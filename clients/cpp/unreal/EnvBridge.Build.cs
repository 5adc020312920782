// The SDK as an Unreal module. It is a static library, so the engine compiles only its headers, and never Windows'.
using System.IO;
using UnrealBuildTool;

public class EnvBridge : ModuleRules
{
    public EnvBridge(ReadOnlyTargetRules Target) : base(Target)
    {
        Type = ModuleType.External;
        PublicSystemIncludePaths.Add(Path.Combine(ModuleDirectory, "include"));

        bool bIsWindows = Target.Platform == UnrealTargetPlatform.Win64;
        PublicAdditionalLibraries.Add(Path.Combine(ModuleDirectory, "lib", bIsWindows ? "envbridge.lib" : "libenvbridge.a"));
        if (bIsWindows)
        {
            PublicSystemLibraries.Add("ws2_32.lib");
        }
        else if (Target.Platform == UnrealTargetPlatform.Linux)
        {
            PublicSystemLibraries.Add("rt");
        }
    }
}
