"""Turns parsed HTML into the text that a reader sees."""

from __future__ import annotations

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

UNSEEN = re.compile("head|title|script|style|template|svg|iframe|noembed|noframes|datalist|audio|video|canvas")
BLOCK = re.compile(
    "address|article|aside|blockquote|br|caption|center|d[dlt]|details|dialog|div|fieldset|figcaption|figure|footer"
    "|form|h[1-6r]|header|legend|li|main|menu|nav|[ou]l|option|p|pre|section|summary|table"
)
# HTML's white space, which leaves out the no-break space.
SPACE = re.compile(r"[ \t\n\f\r]+")
# The parser drops this character, so it can mark the spaces of `pre` that must stay.
KEEP = "\0"
# Ends a line even next to a cell, where a paragraph's line break is dropped.
ROW = "\r"


def title_of(page: LexborHTMLParser) -> str:
    title = page.css_first("title:not(svg title)")
    return SPACE.sub(" ", title.text()).strip() if title else ""


def text_of(page: LexborHTMLParser, parts: list[LexborNode]) -> str:
    pieces: list[str] = []
    read: set[int] = set()
    # A stack, since pages nest deeper than Python recurses. Each node comes with whether it is inside `pre`.
    pending: list[tuple[LexborNode | str, bool]] = []
    in_pre = {node.mem_id for pre in page.css("pre:not(pre pre)") for node in pre.traverse()}
    for part in reversed(parts):
        pending += [(ROW, False), (part, part.mem_id in in_pre)]
    while pending:
        node, is_verbatim = pending.pop()
        if isinstance(node, str):
            pieces.append(node)
        elif node.is_text_node:
            text = node.text_content or ""
            pieces.append(re.sub(r"\s", rf"{KEEP}\g<0>{KEEP}", text) if is_verbatim else SPACE.sub(" ", text))
        elif node.is_element_node and node.mem_id not in read:
            read.add(node.mem_id)
            tag = node.tag or ""
            if UNSEEN.fullmatch(tag) or node.attributes.get("hidden", "until-found") != "until-found":
                continue
            edge = ROW if tag == "tr" else "\n" if BLOCK.fullmatch(tag) else ""
            pieces.append(edge)
            pending.append(("\t" if tag in ("td", "th") else edge, False))
            children = list(node.iter(include_text=True))
            pending.extend((child, is_verbatim or tag == "pre") for child in reversed(children))
    cells = (cell.strip(" \n") for cell in re.sub(" +", " ", "".join(pieces)).split("\t"))
    lines = (line.strip(" ") for line in "\t".join(cells).replace(ROW, "\n").split("\n"))
    return "\n".join(line.rstrip("\t") for line in lines if line.strip()).replace(KEEP, "")
