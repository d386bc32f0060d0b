"""The manual's links lead somewhere, and its commands and imports exist."""

import importlib
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from phspd.cli.app import WORKFLOW, build_app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"```.*?```", re.DOTALL)
COMMANDS = get_command(build_app()).commands
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        yield (page.parent / file).resolve() if file else page, anchor


@each_page
def test_links_resolve(page):
    broken = [
        (file.name, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_every_page_is_linked_to():
    linked = {file for page in PAGES for file, _ in links(page) if file != page}
    assert [page.name for page in PAGES[1:] if page.resolve() not in linked] == []


@each_page
def test_commands_and_their_options_exist(page):
    text = page.read_text(encoding="utf-8").replace("\\\n", " ")
    lines = re.findall(r"^phspd (.*)", "\n".join(FENCED.findall(text)), re.MULTILINE)
    for line in (*lines, *re.findall(r"`phspd\s([^`]+)`", prose(page))):
        name, *words = shlex.split(line, comments=True)
        if name.startswith("--"):
            continue
        command = COMMANDS[name]
        if hasattr(command, "commands") and words:
            command = command.commands[words[0]]
        known = {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)}
        assert set(re.findall(r"--[a-z-]+", " ".join(words))) <= known | {"--help"}, line


@each_page
def test_imports_in_examples_exist(page):
    text = page.read_text(encoding="utf-8")
    for module, names in re.findall(r"^from (phspd\S*) import ([\w, ]+)", text, re.MULTILINE):
        for name in names.split(","):
            assert hasattr(importlib.import_module(module), name.strip()), (module, name)


def test_help_has_a_section_for_each_command_and_imports_nothing_heavy():
    assert sorted(COMMANDS) == sorted(name for names in WORKFLOW.values() for name in names)
    command = [sys.executable, "-X", "importtime", "-m", "phspd", "--help"]
    imports = subprocess.run(command, capture_output=True, check=True).stderr.decode().split()
    assert "typer" in imports
    assert not {"numpy", "torch", "cv2"} & set(imports)
