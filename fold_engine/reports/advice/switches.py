"""What switches a tool off in each agent. Only tools that some switch removes are worth naming."""

import re

from fold_engine.reports.advice.prompt import SKILLS

_DSH_PLUGINS = {
    "tool-todo": "todo_write",
    "tool-goal": "create_goal get_goal update_goal",
    "tool-workflow": "workflow",
    "tool-jobs": "job_kill job_list job_output",
    "tool-web": "web_fetch web_search",
    "tool-subagent": "subagent",
    "tool-subagent-fork": "subagent_fork",
    "tool-subagent-control": "interrupt_agent send_message",
    "tool-subagent-list-agents": "list_agents",
    "tool-schedule": "schedule_create schedule_delete schedule_list schedule_update",
    "tool-skill": f"skill {SKILLS}",
}
_CODEX_TEAM = "spawn_agent wait_agent send_message followup_task interrupt_agent list_agents"
_SWITCHES = {
    "dsh": {tool: row for row, tools in _DSH_PLUGINS.items() for tool in tools.split()},
    "codex": dict.fromkeys(_CODEX_TEAM.split(), "agents.enabled"),
    "claude": {SKILLS: SKILLS, "Skill": SKILLS},
}
# An agent cannot work without these, or has no switch for them.
_NEEDED = re.compile(
    r"(?i)bash|pwsh|read|read_image|write|edit|multiedit|glob|grep|ls|str_replace_editor|run_code"
    r"|present|ask_?user_?question|(?:enter|exit)_?plan_?mode|working_directory|plugin_\w+"
    r"|toolsearch|deferredtoolplaceholder|fold_recall|\w+_mcp_resources?\w*"
)


def switch_of(agent: str, tool: str) -> str | None:
    """Tools that go together have the same one."""
    if tool.startswith("mcp__"):
        return "__".join(tool.split("__")[:2])
    if known := _SWITCHES.get(agent, {}).get(tool):
        return known
    return None if agent == "codex" or _NEEDED.fullmatch(tool) else tool


def is_built_in(agent: str, switch: str) -> bool:
    """Whether it came with the agent or with us, so that nobody chose to have it."""
    is_known = switch in _SWITCHES.get(agent, {}).values() or switch.startswith("fold_")
    return is_known or (agent == "claude" and not switch.startswith("mcp__"))


def is_dsh_plugin(switch: str) -> bool:
    return switch in _DSH_PLUGINS
