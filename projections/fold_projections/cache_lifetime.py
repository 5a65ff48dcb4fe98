"""How long makers keep a prompt's prefix in their caches."""

from attrs import frozen

_MINUTE_MS = 60_000
_HOUR_MS = 60 * _MINUTE_MS


@frozen
class Lifetime:
    """A pause of `shortest_ms` can explain a miss. After `longest_ms` a miss is certain."""

    shortest_ms: int
    longest_ms: int


# DeepSeek says "a few hours to a few days". Anthropic sells five minutes or an hour. OpenAI keeps
# a prefix for five minutes to a day, and so we assume of the rest.
_BY_NAME = {
    "deepseek": Lifetime(_HOUR_MS, 72 * _HOUR_MS),
    "claude": Lifetime(5 * _MINUTE_MS, _HOUR_MS),
}
_USUAL = Lifetime(5 * _MINUTE_MS, 24 * _HOUR_MS)


def cache_lifetime(model: str | None) -> Lifetime:
    name = (model or "").casefold()
    return next((lifetime for word, lifetime in _BY_NAME.items() if word in name), _USUAL)
