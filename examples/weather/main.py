"""Finds a city with OpenWeather's geocoding API, and then asks for the weather there."""

from __future__ import annotations

import json
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

API = "https://api.openweathermap.org"
MAX_REPLY_BYTES = 1 << 20
CODES = {400: "CITY_NOT_FOUND", 401: "AUTH_FAILED", 429: "RATE_LIMIT_EXCEEDED"}


class Failure(Exception):
    def __init__(self, code: str, message: str, retryable: bool = False) -> None:
        super().__init__(message)
        self.code, self.retryable = code, retryable


def get(path: str, **query: object) -> Any:
    try:
        with urlopen(f"{API}{path}?{urlencode(query)}") as response:
            return json.loads(response.read(MAX_REPLY_BYTES))
    except HTTPError as error:
        message = f"OpenWeather answered {error.code} {error.reason}"
        may_pass = error.code == 429 or error.code >= 500
        raise Failure(CODES.get(error.code, "PROVIDER_ERROR"), message, retryable=may_pass) from None
    except (OSError, HTTPException) as error:
        raise Failure("CONNECTION_FAILED", f"no reply from {API}: {error}", retryable=True) from None
    except ValueError:
        raise Failure("PROVIDER_ERROR", "the reply is not JSON of at most 1 MiB") from None


def invoke(request: dict[str, Any], context: Any) -> dict[str, Any]:
    key = context.secrets["OPENWEATHER_API_KEY"]
    places = get("/geo/1.0/direct", q=request["city"], limit=1, appid=key)
    if not places:
        raise Failure("CITY_NOT_FOUND", f"OpenWeather knows no place called {request['city']!r}")
    place = places[0]
    now = get("/data/2.5/weather", lat=place["lat"], lon=place["lon"], units=request["units"], appid=key)
    return {
        "city": place["name"],
        "country": place["country"],
        "conditions": ", ".join(condition["description"] for condition in now["weather"]),
        "temperature": now["main"]["temp"],
        "humidity": now["main"]["humidity"],
        "windSpeed": now["wind"]["speed"],
    }
