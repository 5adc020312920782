"""Regenerate the Python messages from the schema, or with --check, fail if they are out of date.

Run it through `make generate`, which installs the old protoc whose output every supported protobuf imports.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
GENERATED = ROOT / "bridge" / "protocol" / "generated"
SCHEMAS = ["envbridge/v1/bridge.proto", "envbridge/mlagents/v1/mlagents.proto"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}"]
        outputs = [f"--python_out={folder}", f"--pyi_out={folder}"]
        subprocess.run([*protoc, *outputs, *SCHEMAS], check=True)
        for fresh in Path(folder).rglob("*_pb2.*"):
            committed = GENERATED / fresh.name
            if "--check" not in sys.argv:
                committed.write_bytes(fresh.read_bytes())
            elif committed.read_bytes() != fresh.read_bytes():
                sys.exit(f"{committed.relative_to(ROOT)} is out of date: run `make generate`")


if __name__ == "__main__":
    main()
