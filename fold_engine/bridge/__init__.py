"""fold-engine inside a running DSH: the plugin, its Python child, and the MCP server."""
