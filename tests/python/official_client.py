"""Drives the real binary with the official MCP client, over stdio and HTTP, on virtual boards.

Usage: official_client.py BINARY
"""

import asyncio
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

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


async def over_stdio(binary: str, folder: str) -> None:
    async with Client(StdioServerParameters(command=binary, args=["--simulate"])) as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert {"list_probes", "run_firmware", "flash_firmware"} <= names, names

        ran = await call(client, "verified", "run_firmware", elf_path=build(folder, "hello", "--ram"), expect="tick 1")
        flashed = await call(
            client, "verified", "flash_firmware", image_path=build(folder, "hello"), start=True, expect="tick 1"
        )
        assert all(result["console"].startswith("hello from the bench") for result in (ran, flashed))
        await call(client, "failed", "run_firmware", elf_path=build(folder, "crash", "--ram"), expect="crash")


async def over_http(binary: str, folder: str) -> None:
    serve = ["--simulate", "--json", "serve", "--http", "--listen", "127.0.0.1:0"]
    daemon = await asyncio.create_subprocess_exec(binary, *serve, stdout=subprocess.PIPE)
    try:
        assert daemon.stdout
        greeting = json.loads(await daemon.stdout.readline())
        headers = {"Authorization": f"Bearer {Path(greeting['token_file']).read_text()}"}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
            Client(streamable_http_client(greeting["url"], http_client=http)) as client,
        ):
            assert "run_firmware" in {tool.name for tool in (await client.list_tools()).tools}
            await call(client, "verified", "run_firmware", elf_path=build(folder, "hello", "--ram"), expect="tick 1")
            await call(client, "failed", "read_memory", address="nowhere")
    finally:
        daemon.terminate()
        code = await daemon.wait()
    assert code == 0, code


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(over_stdio(sys.argv[1], scratch))
        asyncio.run(over_http(sys.argv[1], scratch))
