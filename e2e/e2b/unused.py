"""Finds the clients' public methods that a suite has not called, from what it left in a directory."""

import json
import re
from bisect import bisect
from pathlib import Path

SURFACE = re.compile(r"Sandbox(Api)?|Commands|Pty|Filesystem|Git|Volume|Secret|TemplateBase|\w+Handle|\w+Paginator")


def in_python(directory):
    """Reads the lines of python/methods.py."""
    lines = {line for path in Path(directory).iterdir() for line in path.read_text().splitlines()}
    called = {line[4:]: f"use {line[4:]}" in lines for line in lines if line.startswith("has ")}
    return unused(called)


def in_javascript(directory):
    """Reads V8's counts of calls."""
    called = {}
    for path in Path(directory).iterdir():
        for script in json.loads(path.read_text())["result"]:
            if re.search(r"/(e2b|@e2b/code-interpreter)/dist/index\.js$", script["url"]):
                for method, count in counts(Path(script["url"].removeprefix("file://")), script["functions"]):
                    called[method] = called.get(method) or count > 0
    return unused(called)


def counts(script, functions):
    source, declared = script.read_text(), script.with_suffix(".d.ts").read_text()
    classes = list(re.finditer(r"^var (\w+) = class\b", source, re.M))
    public = {
        (found[1], method)
        for found in re.finditer(r"^declare (?:abstract )?class (\w+)(.*?)^}", declared, re.M | re.S)
        for method in re.findall(r"^ {2,4}(?:static )?(\w+)(?:<.*?>)?\(", found[2], re.M)
    }
    for function in functions:
        whole, name = function["ranges"][0], function["functionName"]
        owner = classes[bisect(classes, whole["startOffset"], key=re.Match.start) - 1][1]
        if SURFACE.fullmatch(owner) and (owner, name) in public:
            line = source.count("\n", 0, whole["startOffset"]) + 1
            yield f"{script.parts[-3]} {owner}.{name}, line {line}", whole["count"]


def unused(called):
    if len(called) < 100:
        return [f"only {len(called)} public methods were found"]
    return sorted(method for method, used in called.items() if not used)
