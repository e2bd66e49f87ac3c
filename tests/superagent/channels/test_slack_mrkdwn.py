import pytest

from superagent.channels.slack import Slack, mrkdwn


@pytest.mark.parametrize(
    ("markdown", "written"),
    [
        ("# A **title**\n**bold** *slanted* ~~gone~~ `a<b`", "*A title*\n\n*bold* _slanted_ ~gone~ `a&lt;b`"),
        ("[the PR](https://x.example/?a=1&b=2|c)", "<https://x.example/?a=1&amp;b=2%7Cc|the PR>"),
        ("- one\n  - two\n\n3. three\n4. four", "• one\n    • two\n\n3. three\n4. four"),
        ("> said\n> twice", "> said\n> twice"),
        ("```python\n**a** & b\n```", "```\n**a** &amp; b\n```"),
        ("| a | long |\n|---|---|\n| one | |", "```\na    long\none\n```"),
    ],
)
def test_markdown_is_written_in_slacks_format(markdown, written):
    assert mrkdwn.write(markdown) == written


@pytest.mark.parametrize(
    "text",
    ["<!channel>", "&lt;!here&gt;", "`<@U1>`", "[x](!channel)", "![x](@U1)", "```\n<!subteam^S1>\n```", "@everyone"],
)
def test_no_text_becomes_a_mention(text):
    written = mrkdwn.write(text)
    assert "<" not in written
    assert "@everyone" not in written


def test_slacks_format_is_read_as_it_was_typed():
    text = "<!here> <@U1> <#C1|dev> <http://setup.py|setup.py> <https://x.example|log> &amp;lt;"
    assert mrkdwn.read(text, {"U1": "@Mei"}) == "@here @Mei #dev setup.py [log](https://x.example) &lt;"


def test_long_code_is_split_into_parts_that_fit_and_are_each_code():
    slack = Slack("slack", Slack.Settings(token="t"))
    parts = [mrkdwn.write(part) for part in slack.split("```\n" + "a < b\n" * 1000 + "```")]
    assert all(len(part) <= 3000 and part.startswith("```") and part.endswith("```") for part in parts)
    assert "".join(parts).count("a &lt; b") == 1000
