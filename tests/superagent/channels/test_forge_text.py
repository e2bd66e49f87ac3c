import pytest

from superagent.channels.forge.text import defuse, visible


@pytest.mark.parametrize(
    "text",
    [
        "The parser breaks on `<!--` in a title. Do not touch the lexer.",
        "A lone <!-- in a line is shown.",
        "```suggestion\n<!-- prettier-ignore -->\n```",
        "[note]: this is prose",
    ],
)
def test_what_a_reader_sees_is_kept(text):
    assert visible(text) == text


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        ("A<!-- `hidden` -->B", "AB"),
        ("A\\`<!-- hidden -->`", "A\\``"),
        ("A<?x hidden ?>B", "AB"),
        ("A\n<!-- hidden to the end", "A"),
        ('A\n[x]: https://a.example "hidden"', "A\nhttps://a.example"),
        ("A\n[//]: # (hidden)", "A"),
    ],
)
def test_what_a_reader_does_not_see_is_removed(text, seen):
    assert visible(text) == seen


@pytest.mark.parametrize(
    "text",
    [
        "_@acme/team_",
        "&#64;acme/team",
        "closes https://forge.example/acme/shop/pull/3",
        "Fixes **#12**",
        "**Fixes** #12",
        '<picture><source srcset="https://a.example/x">',
    ],
)
def test_each_spelling_of_a_ping_a_close_or_an_image_is_defused(text):
    assert defuse(text, earned=[7]) != text


def test_a_person_and_an_earned_issue_can_be_named():
    assert defuse("Fixes #7, as @ana asked.", earned=[7]) == "Fixes #7, as @ana asked."
