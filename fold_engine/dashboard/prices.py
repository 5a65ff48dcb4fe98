"""The user's own prices."""

import asyncio

from attrs import asdict, frozen
from starlette.requests import Request

from fold_engine.cost.prices.file import add_price, own_prices, remove_price, spelling
from fold_engine.dashboard.web import body_of, json_route
from fold_projections.core.jsontext import Json


@frozen
class Spelled:
    price: str


@frozen
class Price:
    model: str
    cache_hit: float
    cache_miss: float
    output: float
    provider: str | None = None


async def price(request: Request) -> Json:
    given = asdict(await body_of(request, Price))
    entry = {"models": [given.pop("model")]} | {k: v for k, v in given.items() if v is not None}
    await asyncio.to_thread(add_price, entry)
    return {}


async def prices(request: Request) -> Json:
    return {"prices": list(map(spelling, own_prices()))}


async def unprice(request: Request) -> Json:
    await asyncio.to_thread(remove_price, (await body_of(request, Spelled)).price)
    return {}


ROUTES = [
    json_route("GET", "/api/prices", prices),
    json_route("POST", "/api/prices", price),
    json_route("POST", "/api/prices/remove", unprice),
]
