#!/usr/bin/env python3
"""Measures the ranker on ToolE, beside plain BM25. Exits 1 if it is worse.

ToolE is by Yue Huang and others: "MetaTool Benchmark: Deciding Whether to Use Tools and Which to Use", arXiv 2310.03128.
FOLDER is the `dataset` folder of github.com/HowieHwong/MetaTool. Each tool becomes a skill with only a name and a
description, and each request goes to `POST /v1/intent`.
"""

from __future__ import annotations

import argparse
import csv
import functools
import http.client
import json
import math
import re
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, Iterator, List

from servers import our_http, start
from stage import Stage, add_program_option, program_under_test

Ranker = Callable[[str], List[str]]
K1, B = 1.2, 0.75


def skill_name(tool: str) -> str:
    return "-".join(words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", tool)))


def words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", text.lower())


def plain_bm25(tools: dict[str, str]) -> Ranker:
    """As Lucene scores, over the lower-case words of the same names and descriptions."""
    counts = {name: Counter(words(f"{name} {description}")) for name, description in tools.items()}
    usual = sum(sum(count.values()) for count in counts.values()) / len(counts)
    postings: dict[str, dict[str, float]] = defaultdict(dict)
    for name, count in counts.items():
        for word, times in count.items():
            postings[word][name] = times / (times + K1 * (1 - B + B * sum(count.values()) / usual))

    def rank(query: str) -> list[str]:
        scores: dict[str, float] = defaultdict(float)
        for having in (postings[word] for word in words(query)):
            for name, weight in having.items():
                scores[name] += weight * math.log(1 + (len(tools) - len(having) + 0.5) / (len(having) + 0.5))
        return sorted(scores, key=lambda name: (-scores[name], name))[:5]

    return rank


@contextmanager
def served(skillcell: str, tools: dict[str, str]) -> Iterator[Callable[[str], tuple[list[str], list[str]]]]:
    """For a request, the skills that fit, and the nearest if none does."""
    with tempfile.TemporaryDirectory() as folder:
        stage = Stage(skillcell, Path(folder).resolve())
        for name, description in tools.items():
            made = stage.skill(name, "echo/echo.sh", {"type": "object"})
            keys = {"name": name, "version": "1.0.0", "description": description, "entryPoint": made.program.name}
            manifest = json.dumps({**keys, "inputSchema": made.input_schema}, ensure_ascii=False)
            (made.folder / "skill.yaml").write_text(manifest, encoding="utf-8")
        with start(stage, [*our_http(stage), "--no-auth"]) as server:
            connection = http.client.HTTPConnection("127.0.0.1", server.port())

            @functools.lru_cache(maxsize=None)
            def ask(query: str) -> tuple[list[str], list[str]]:
                body = json.dumps({"text": query}).encode()
                connection.request("POST", "/v1/intent", body, {"Content-Type": "application/json"})
                answer = json.load(connection.getresponse())
                return [it["name"] for it in answer["skills"]], [it["name"] for it in answer.get("nearest", [])]

            yield ask


def recalls(title: str, rank: Ranker, requests: list[tuple[str, str]]) -> list[float]:
    answers = [(rank(query), tool) for query, tool in requests]
    figures = [sum(tool in ranked[:depth] for ranked, tool in answers) / len(answers) for depth in (1, 5)]
    unanswered = sum(not ranked for ranked, _ in answers) / len(answers)
    print(f"| {title} | {figures[0]:.1%} | {figures[1]:.1%} | {unanswered:.1%} |", flush=True)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    add_program_option(parser)
    options = parser.parse_args()
    described = json.loads((options.folder / "plugin_des.json").read_bytes())
    tools = {skill_name(tool): description for tool, description in described.items()}
    with open(options.folder / "data/all_clean_data.csv", encoding="utf-8", newline="") as file:
        requests = [(row["Query"], skill_name(row["Tool"])) for row in csv.DictReader(file)]
    if len(tools) != len(described) or any(tool not in tools for _, tool in requests):
        sys.exit("the tools' names do not match the requests one to one")
    skillcell = program_under_test(options.skillcell)

    print(f"{len(requests):,} requests for {len(tools)} tools\n")
    print("| Ranker | Recall at 1 | Recall at 5 | No answer |\n|---|---|---|---|")
    theirs = recalls("Plain BM25", plain_bm25(tools), requests)
    with served(skillcell, tools) as ask:
        recalls("The ranker", lambda query: ask(query)[0] or ask(query)[1], requests)
        ours = recalls('The same, with "none fits" as a miss', lambda query: ask(query)[0], requests)
    half = dict(list(tools.items())[::2])
    with served(skillcell, half) as ask:
        orphans = [query for query, tool in requests if tool not in half]
        refused = sum(not ask(query)[0] for query in orphans) / len(orphans)
    print(
        f"\nWith every second tool taken away, none fits for {refused:.1%} of those tools' {len(orphans):,} requests."
    )
    sys.exit("worse than plain BM25" if any(own < other for own, other in zip(ours, theirs)) else 0)


if __name__ == "__main__":
    main()
