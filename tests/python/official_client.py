"""Drives the real binary with the official MCP client, on a virtual board.

Usage: official_client.py BINARY
"""

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters

BUILD = Path(__file__).resolve().parents[2] / "sim" / "firmware" / "build.sh"


def build(folder: str, program: str, *options: str) -> str:
    elf = str(Path(folder) / f"{program}{''.join(options)}.elf")
    subprocess.run([BUILD, program, elf, *options], check=True)
    return elf


async def call(client: Client, status: str, tool: str, **arguments: object) -> dict[str, Any]:
    result = await client.call_tool(tool, arguments)
    fields: dict[str, Any] = result.structured_content or {}
    assert fields.get("status") == status, result
    assert result.is_error == (status == "failed"), result
    print(f"{tool}: {status}")
    return fields


async def main(binary: str, folder: str) -> None:
    async with Client(StdioServerParameters(command=binary, args=["--simulate"])) as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert {"list_probes", "run_firmware", "flash_firmware"} <= names, names

        ran = await call(client, "verified", "run_firmware", elf_path=build(folder, "hello", "--ram"), expect="tick 1")
        flashed = await call(
            client, "verified", "flash_firmware", image_path=build(folder, "hello"), start=True, expect="tick 1"
        )
        assert all(result["console"].startswith("hello from the bench") for result in (ran, flashed))
        await call(client, "failed", "run_firmware", elf_path=build(folder, "crash", "--ram"), expect="crash")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(sys.argv[1], scratch))
