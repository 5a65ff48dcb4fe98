"""The model's tools over MCP, on standard input and output."""

import asyncio
from collections.abc import Callable

from attrs import evolve

from fold_engine import __version__
from fold_engine.bridge.tools import TOOLS, call_tool
from fold_engine.errors import FoldEngineError, missing_extra
from fold_engine.recall.search import Scope
from fold_engine.settings import Settings, load_settings
from fold_engine.text import encodable

try:
    from mcp import types
    from mcp.server.lowlevel import Server
    from mcp.server.stdio import stdio_server
except ImportError:
    raise missing_extra("mcp") from None


def serve_mcp(scope_for: Callable[[Settings], Scope], *, everywhere: bool) -> None:
    def answer(name: str, arguments: object) -> str:
        settings = load_settings()
        if not everywhere:
            settings = evolve(settings, memory=evolve(settings.memory, scope="strict"))
        return call_tool(name, arguments, lambda: scope_for(settings), settings)

    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        tools = [
            types.Tool(name=t.name, description=t.description, input_schema=t.schema) for t in TOOLS
        ]
        return types.ListToolsResult(tools=tools)

    async def call(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            text = await asyncio.to_thread(answer, params.name, params.arguments)
            failed = False
        except (FoldEngineError, OSError) as error:
            text, failed = encodable(str(error)), True
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    async def run() -> None:
        server = Server(
            "fold-engine", version=__version__, on_list_tools=list_tools, on_call_tool=call
        )
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    asyncio.run(run())
