"""Writes the schema's field numbers for the C++ SDK, which links no protobuf. `make generate` runs it."""

import re
from collections.abc import Iterable
from pathlib import Path

from bridge.protocol.generated.bridge_pb2 import DESCRIPTOR

HEADER = Path(__file__).resolve().parent.parent / "clients/cpp/src/schema.h"


def _namespace(name: str, numbers: Iterable[tuple[str, int]]) -> str:
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()
    lines = [f"constexpr int k{key.title().replace('_', '')} = {number};\n" for key, number in numbers]
    return f"namespace {name} {{\n{''.join(lines)}}}  // namespace {name}\n\n" if lines else ""


def header() -> str:
    capabilities = DESCRIPTOR.enum_types_by_name["Capability"].values
    parts = [_namespace("Capability", [(one.name.removeprefix("CAPABILITY_"), one.number) for one in capabilities])]
    for name, message in sorted(DESCRIPTOR.message_types_by_name.items()):
        parts.append(_namespace(name, [(field.name, field.number) for field in message.fields]))
    return (
        "// Written by scripts/cpp_schema.py from proto/envbridge/v1/bridge.proto. Do not edit.\n#pragma once\n\n"
        f"namespace envbridge::schema {{\n\n{''.join(parts)}}}  // namespace envbridge::schema\n"
    )


if __name__ == "__main__":
    HEADER.write_text(header())
