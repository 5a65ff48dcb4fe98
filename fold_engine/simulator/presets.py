"""The policies that are compared. The host's own compaction stays on under each."""

import logging

from attrs import evolve, frozen

from fold_engine.policies.policy import Policy, chosen_policies
from fold_engine.policies.truncate import IdleCut
from fold_engine.settings import Settings
from fold_engine.settings.options import changed, options

_IDLE_HOURS = 4


@frozen
class Preset:
    name: str
    about: str
    settings: Settings
    idle_cut: IdleCut = IdleCut()  # noqa: RUF009
    is_bridged: bool = True
    own: tuple[Policy, ...] = ()


def host_alone(settings: Settings) -> Preset:
    off = {"fold.auto": False, "arrival.enabled": False, "compact.auto": False}
    about = "the host's pruner and compaction alone"
    return Preset(
        "host", about, changed(Settings(provider=settings.provider), off), is_bridged=False
    )


def adoption(policy: Preset, current: Settings) -> dict[str, object] | None:
    """The settings to change for this policy. None if it is not a matter of settings."""
    if policy.idle_cut.enabled:
        return None
    if policy.name == "current":
        return {}
    wanted = {
        key: option.read(policy.settings)
        for key, option in options().items()
        if key.startswith(("fold.", "arrival.")) or key in ("compact.auto", "live.enabled")
    }
    return {key: value for key, value in wanted.items() if value != options()[key].read(current)}


def as_set(name: str, settings: Settings) -> Preset:
    if settings.live.enabled:
        own = chosen_policies(settings, logging.getLogger("fold_engine").warning)
        return Preset(name, "your settings", settings, own=tuple(own))
    return evolve(host_alone(settings), name=name, about="your settings")


def with_own(policy: Policy, current: Settings) -> Preset:
    """It runs alone, beside the host's own compaction."""
    return Preset(policy.name, "your policy", host_alone(current).settings, own=(policy,))


def standard_presets(current: Settings) -> list[Preset]:
    """All but the last use the default settings, so that they mean the same to everyone."""

    def policy(
        name: str, about: str, trigger: str = "", *, arrival: bool = False, handoff: bool = False
    ) -> Preset:
        values = {"fold.auto": bool(trigger), "fold.trigger": trigger or "payback"}
        values |= {"arrival.enabled": arrival, "compact.auto": handoff}
        return Preset(name, about, changed(Settings(provider=current.provider), values))

    host = host_alone(current)
    return [
        host,
        policy("threshold", "fold at 25% of the window or 5 candidates", "threshold"),
        policy("threshold+arrival", "the same, with fold on arrival", "threshold", arrival=True),
        policy("arrival", "fold on arrival alone", arrival=True),
        policy("payback-no-arrival", "fold when it pays", "payback"),
        policy("payback", "the same, with fold on arrival (default)", "payback", arrival=True),
        policy("handoff", "handoff compaction between turns", handoff=True),
        Preset(
            "idle-truncate",
            f"drop all after {_IDLE_HOURS} idle hours",
            host.settings,
            IdleCut(True, _IDLE_HOURS),
        ),
        as_set("current", current),
    ]
