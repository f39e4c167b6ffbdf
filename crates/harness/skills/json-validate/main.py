"""Checks JSON against a schema. It speaks stdio, since a handler's input has already lost the digits of long decimals."""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

import jsonschema_rs

MAX_FILE_BYTES = 64 << 20
# A Decimal takes 100 bytes, so a file of short numbers fits in memory only if equal ones are shared.
number = lru_cache(1 << 17)(Decimal)


def fail(code: str, message: str) -> NoReturn:
    json.dump({"error": {"code": code, "message": shorten(message, 1000)}}, sys.stdout)
    sys.exit(1)


def shorten(text: str, length: int = 300) -> str:
    """A message quotes the value, which may be the whole document."""
    text = text.encode(errors="backslashreplace").decode()
    return text if len(text) <= length else f"{text[: length // 2]} … {text[-length // 2 :]}"


def refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def unique_members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {json.dumps(name)} twice, and programs differ on which counts")
    return members


def load(path: str) -> Any:
    file = Path(path)
    if file.is_dir():
        fail("NOT_A_FILE", f"{path} is a folder")
    if file.stat().st_size > MAX_FILE_BYTES:
        fail("FILE_TOO_LARGE", f"{path} is over {MAX_FILE_BYTES >> 20} MiB")
    hooks: dict[str, Any] = {"parse_constant": refuse_constant, "object_pairs_hook": unique_members}
    try:
        return json.loads(file.read_bytes(), parse_float=number, parse_int=number, **hooks)
    except (RecursionError, InvalidOperation):
        fail("UNSUPPORTED_JSON", f"{path} is nested too deeply, or has a number with too large an exponent")


def load_schema(path: str) -> Any:
    try:
        return load(path)
    except ValueError as error:
        fail("INVALID_SCHEMA", f"{path} is not JSON: {error}")


def build_validator(request: dict[str, Any]) -> jsonschema_rs.Validator:
    known = {}
    for path in request["references"]:
        known[Path(path).absolute().as_uri()] = other = load_schema(path)
        if isinstance(other, dict):
            known[str(other.get("$id", other.get("id"))).rstrip("#")] = other

    def retrieve(uri: str) -> Any:
        if uri not in known:
            missing.append(uri)
        return known[uri]

    missing: list[str] = []
    schema = load_schema(request["schemaPath"]) if "schemaPath" in request else request.get("schema", True)
    if not isinstance(schema, (dict, bool)):
        fail("INVALID_SCHEMA", "a schema is an object or a boolean")
    base = Path(request.get("schemaPath", "schema")).absolute().as_uri()
    try:
        return jsonschema_rs.validator_for(
            schema, validate_formats=request["checkFormats"], retriever=retrieve, base_uri=base
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        if missing:
            fail(
                "UNRESOLVED_REFERENCE",
                f"the schema needs {missing[0]}. Nothing is fetched: add a file with that path or `$id` to `references`",
            )
        fail("INVALID_SCHEMA", getattr(error, "message", str(error)))


def pointer(steps: Iterable[str | int]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


def find_errors(request: dict[str, Any]) -> Iterator[dict[str, str]]:
    validator = build_validator(request)
    try:
        data = load(request["path"]) if "path" in request else request["data"]
    except ValueError as error:
        yield {"instancePath": "", "message": shorten(f"not JSON: {error}")}
        return
    try:
        for found in validator.iter_errors(data):
            places = {"instancePath": pointer(found.instance_path), "schemaPath": pointer(found.schema_path)}
            yield {**places, "message": shorten(found.message)}
    except ValueError as error:
        fail("UNSUPPORTED_JSON", str(error))


def main() -> None:
    request = json.load(sys.stdin.buffer, parse_float=Decimal)
    if ("path" in request) == ("data" in request):
        fail("ONE_SOURCE_NEEDED", "give either `path` or `data`")
    if "schemaPath" in request and "schema" in request:
        fail("ONE_SOURCE_NEEDED", "give `schemaPath` or `schema`, not both")
    if "data" in request and "schemaPath" not in request and "schema" not in request:
        fail(
            "SCHEMA_NEEDED", "`data` is a value, so only a schema can fault it. To check syntax, give a file as `path`"
        )
    found = find_errors(request)
    errors = list(islice(found, int(request["maxErrors"])))
    count = len(errors) + sum(1 for _ in found)
    json.dump({"result": {"valid": not errors, "errorCount": count, "errors": errors}}, sys.stdout)


main()
