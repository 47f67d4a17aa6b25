"""Reads the manual's Markdown, and finds in it the names that the program does not have."""
import re
from functools import cache
from pathlib import Path

import jsonschema
import yaml

ROOT = Path(__file__).resolve().parents[3]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.S | re.M)
NAME = r"[a-z][a-z0-9_]*(?:\[\])?(?:\.[a-z][a-z0-9_]*(?:\[\])?)*"
FILE_OR_HOST = re.compile(r".*\.(yaml|json|pem|md|py|[ch]pp|com)")


def blocks(text, *languages):
    return [body for language, body in FENCE.findall(text) if language in languages]


def spans(text):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", FENCE.sub("", text))]


def configurations(text):
    """Its YAML blocks, less those whose first line names a file of another program."""
    return [block for block in blocks(text, "yaml") if not re.match(r"# (?!config\.)\S+\.ya?ml\n", block)]


class _Loader(yaml.SafeLoader):
    """Reads `!linear {…}` as `{linear: {…}}`, as the program does."""


_Loader.add_multi_constructor("!", lambda loader, tag, node: {tag: (
    loader.construct_mapping(node, deep=True) if node.id == "mapping" else loader.construct_scalar(node))})


def load(text):
    return yaml.load(text.replace("…", "null"), _Loader)


@cache
def source_text(*patterns):
    files = (file for pattern in patterns for file in ROOT.glob(pattern) if file.is_file())
    return "\n".join(f"{file.relative_to(ROOT)}\n{file.read_text(errors='replace')}" for file in files)


class Schema:
    def __init__(self, document):
        self.document = document
        self.places = {}  # the schema of each key's value, in every block that has a key of that name
        for block in (document, *document["definitions"].values()):
            for key, node in self._keys_of(block):
                self.places.setdefault(key, []).append(node)
                for inner, inner_node in self._keys_of(node):
                    self.places.setdefault(inner, []).append(inner_node)

    def _keys_of(self, node):
        if "$ref" in node:
            node = self.document["definitions"][node["$ref"].rpartition("/")[2]]
        yield from node.get("properties", {}).items()
        for form in node.get("anyOf", []) + ([node["items"]] if "items" in node else []):
            yield from self._keys_of(form)

    def find(self, path):
        """The schemas that a dotted path can lead to. It may start in any block."""
        first, *rest = path.replace("[]", "").split(".")
        nodes = self.places.get(first, [])
        for step in rest:
            nodes = [inner for node in nodes for key, inner in self._keys_of(node) if key == step]
        return nodes

    def allows(self, path, value):
        definitions = {"definitions": self.document["definitions"]}
        return any(jsonschema.Draft7Validator(node | definitions).is_valid(value) for node in self.find(path))


def unknown_keys(text, schema, other_names):
    """The spans that look like a key or a setting, and are neither that nor one of the other names."""

    def is_known(span):
        if span in other_names or FILE_OR_HOST.fullmatch(span):
            return True
        if re.fullmatch(NAME, span):
            is_json_field = "[]" in span and set(re.findall(r"\w+", span)) <= other_names
            return is_json_field or bool(schema.find(span))
        if re.match(rf"\{{?{NAME}: ", span):
            return all(schema.allows(path, value) for path, value in load(span).items())
        return True

    return [span for span in spans(text) if not is_known(span)]


def unknown_flags(text, flags_of):
    """`flags_of` has each command's flags, and under "" those that need no command."""
    unknown = []
    for line in spans(text) + "".join(blocks(text, "sh", "console", "ini")).replace("\\\n", "").splitlines():
        if call := re.fullmatch(r"(?:.*[ /])?retry-proxy(?: ([a-z]+))?((?: .*)?)", line.split(" -- ")[0]):
            command, words = call[1] or "", call[2].partition("#")[0]
            if command not in flags_of:
                unknown.append(command)
            elif call[1] or "docker" not in line:
                unknown += [f"{command} {flag}".strip() for flag in re.findall(r"--[a-z][\w-]*", words)
                            if flag not in flags_of[command]]
    return unknown


def anchors(text):
    """The ids that GitHub gives to its headings."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", text), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(text, page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target.read_text()))

    links = re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"`[^`]+`", "", FENCE.sub("", text)))
    return [link for link in links if not leads_somewhere(link)]


def broken_tables(text):
    """The first line of each table that lacks its head or its rows, or whose rows differ in width."""

    def is_whole(rows):
        widths = {len(re.findall(r"(?<!\\)\|", row)) for row in rows}
        return len(rows) > 2 and re.fullmatch(r"[|: -]+", rows[1]) and len(widths) == 1

    tables = [table.splitlines() for table in re.findall(r"(?:^\|.*\n)+", FENCE.sub("", text), re.M)]
    return [rows[0] for rows in tables if not is_whole(rows)]
