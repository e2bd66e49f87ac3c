import pytest
from hypothesis import given
from hypothesis import strategies as st

from superagent.ingest.threads.features import People, likeness, read, words


def test_words_lose_their_case_their_endings_and_the_filler():
    assert words("The Deploys are FAILING") == words("deploy failed") == {"deploy", "fail"}


def test_chinese_is_cut_into_pairs_of_characters_beside_latin_words():
    assert words("Redis连接池满了") == {"redi", "连接", "接池", "池满"}


def test_full_width_letters_are_the_usual_ones():
    assert words("ＡＰＩ　５０２") == words("api 502")


@pytest.mark.parametrize(
    ("text", "near", "far"),
    [
        ("Is the checkout timeout fixed?", "Fix the timeouts in checkout", "Is the office open?"),
        ("支付接口超时修好了吗", "修一下支付接口的超时", "中午吃了吗"),
    ],
)
def test_texts_on_one_topic_are_alike_and_shared_grammar_counts_for_nothing(text, near, far):
    assert likeness(text, near) > 0.4
    assert likeness(text, far) == 0


@given(st.text(), st.text())
def test_likeness_is_symmetric_and_runs_from_zero_to_one(a, b):
    assert 0 <= likeness(a, b) == likeness(b, a) <= 1
    assert likeness(a, a) == (1 if words(a) else 0)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("ana: try again", {"ana"}),
        ("thanks @Ana!", {"ana"}),
        ("the banana analysis", set()),
        ("@Li Wei can you look?", {"Li Wei"}),
        ("li, can you look?", {"Li"}),
        ("@maria see above", {"Maria Santos"}),
        ("@ana @Li Wei", {"ana", "Li Wei"}),
        ("王小明：看一下日志", {"王小明"}),
        ("麻烦＠王小明看一下", {"王小明"}),
        ("小明，看一下日志", {"王小明"}),
        ("问一下ana吧", {"ana"}),
        ("write to help@santos", set()),
        ("@nobody hello", set()),
    ],
)
def test_people_are_found_by_name(text, named):
    assert People(["ana", "Li", "Li Wei", "Maria Santos", "王小明", "🙂"]).named(read(text)) == named


@pytest.mark.parametrize(
    ("shape", "english", "chinese"),
    [
        ("question", "Is it down?", "挂了吗"),
        ("question", "why is it down", "挂了？"),
        ("greeting", "Hello all", "大家好"),
        ("appeal", "can anyone help", "请问谁能帮忙"),
        ("reaction", "ok, thanks", "好的，谢谢"),
        ("you", "did you restart", "你重启一下"),
    ],
)
def test_a_shape_is_seen_in_english_and_in_chinese(shape, english, chinese):
    assert shape in read(english).shapes & read(chinese).shapes


def test_the_query_of_a_link_is_not_a_question():
    assert "question" not in read("https://example.com/search?q=pool").shapes


def test_only_the_start_of_a_long_paste_is_read():
    assert words("traceback " + "frame " * 100_000 + "tail") == {"traceback", "fram"}
