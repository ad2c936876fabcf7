"""What the manual names exists: commands, options, make targets, pages and headings."""

import re

import pytest

from helpers.manual_pages import PAGES, Command, blocks, mentions, prose, unknown_words
from helpers.support import ROOT

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands(page):
    return [*(command for block in blocks(page) for command in block), *mentions(page)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    without_code = re.sub(r"`[^`]+`|^    .*", "code", prose(page), flags=re.MULTILINE)
    return [link for link in re.findall(r"\]\(([^)]+)\)", without_code) if "://" not in link]


@each_page
def test_its_commands_and_options_exist(page):
    wrong = [f"{each}: no {word}" for each in commands(page) for word in unknown_words(each)]
    assert not wrong, "\n".join(wrong)


def test_a_wrong_command_or_option_would_be_noticed():
    text = "callfold record --edl e --pay -- callfold ovs strat | grep --count"
    assert list(unknown_words(Command("page", 1, text))) == ["--pay", "strat"]


@each_page
def test_its_make_targets_exist(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    named = [(each, re.search(r"\bmake ([a-z-]+)", each.text)) for each in commands(page)]
    assert [str(each) for each, found in named if found and found[1] not in targets] == []


@each_page
def test_its_links_lead_somewhere(page):
    def leads_somewhere(link):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not leads_somewhere(link)] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert set(PAGES) - listed == {ROOT / "README.md"}
