from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from superagent.ingest.threads.matching import WINDOW, Message, candidates, match, signals
from superagent.ingest.threads.weights import WEIGHTS

ENGLISH = [
    Message("Ana Silva", "Does anyone know why the checkout service times out?", 0, "timeout"),
    Message("bo", "Ana: the connection pool is exhausted", 40, "timeout"),
    Message("cy", "Can someone review the pricing page redesign?", 70, "pricing"),
    Message("dee", "@cy the banner font looks too small", 100, "pricing"),
]
CHINESE = [
    Message("张伟", "请问结账服务为什么一直超时？", 0, "timeout"),
    Message("李娜", "张伟：数据库连接池耗尽了", 40, "timeout"),
    Message("王小明", "有人能评审一下定价页面的改版吗？", 70, "pricing"),
    Message("陈静", "＠王小明 横幅的字体太小了", 100, "pricing"),
]
CASES = {
    "a mention": (ENGLISH, "eve", "@Ana Silva same here", "timeout"),
    "a Chinese mention": (CHINESE, "赵磊", "@张伟我这边也一样", "timeout"),
    "the author's own topic": (ENGLISH, "Ana Silva", "ok, thanks", "timeout"),
    "the author's own topic in Chinese": (CHINESE, "张伟", "好的，谢谢", "timeout"),
    "a newcomer's question": (ENGLISH, "eve", "Hi all, how do I get a VPN account?", None),
    "a newcomer's question in Chinese": (CHINESE, "赵磊", "大家好，请问怎么申请门禁卡？", None),
}


@pytest.mark.parametrize("slowness", [1, 30])
@pytest.mark.parametrize("case", CASES)
def test_a_line_finds_its_thread_in_a_fast_chat_and_in_a_slow_one(case, slowness):
    recent, author, text, thread = CASES[case]
    recent = [replace(line, time=line.time * slowness) for line in recent]
    assert match(Message(author, text, 130 * slowness), recent) == thread


@pytest.mark.parametrize(
    ("recent", "text"), [(ENGLISH, "the checkout connection pool was halved"), (CHINESE, "结账服务的连接池被改小了")]
)
def test_shared_words_put_an_older_thread_first(recent, text):
    assert candidates(Message("eve", "interesting", 130), recent) == ["pricing", "timeout"]
    assert candidates(Message("eve", text, 130), recent) == ["timeout", "pricing"]


def test_the_first_line_starts_a_topic_and_has_no_candidates():
    line = Message("ana", "ok", 0)
    assert (match(line, []), candidates(line, [])) == (None, [])


def test_one_person_continues_their_topic_now_and_starts_another_next_week():
    recent = [Message("ana", "Fix the timeout in checkout", 0, "timeout")]
    assert match(Message("ana", "check the slow queries first", 20), recent) == "timeout"
    assert match(Message("ana", "write the notes for the release", 7 * 86_400), recent) is None


def test_a_system_line_continues_nothing_but_has_candidates():
    alert = Message(None, "checkout connection pool exhausted", 130)
    assert match(alert, ENGLISH) is None
    assert candidates(alert, ENGLISH) == ["timeout", "pricing"]


def test_a_thread_of_system_lines_is_a_candidate():
    recent = [*ENGLISH, Message(None, "disk full on db-7", 110, "disk")]
    assert "disk" in candidates(Message("bo", "who is on the db-7 disk?", 130), recent)


def test_a_line_that_has_no_thread_yet_is_not_a_candidate():
    recent = [*ENGLISH, Message("eve", "lunch?", 110)]
    assert sorted(candidates(Message("eve", "noodles, maybe", 130), recent)) == ["pricing", "timeout"]


def test_an_old_thread_leads_the_five_candidates_when_its_author_is_named():
    others = [Message(f"person{n}", f"topic{n}", 200 + n, f"other{n}") for n in range(30)]
    found = candidates(Message("bo", "Ana Silva: is the pool better now?", 300), ENGLISH + others)
    assert (len(found), found[0]) == (5, "timeout")


def test_nothing_before_the_window_is_read():
    recent = ENGLISH + [Message("eve", "chatter", 200, "chatter")] * WINDOW
    assert candidates(Message("bo", "Ana Silva: is the pool better now?", 300), recent) == ["chatter"]


def test_a_word_that_every_thread_uses_counts_for_less_than_a_rare_one():
    recent = [Message(f"person{n}", f"deploy service{n}", n, f"deploy{n}") for n in range(20)]
    recent.insert(18, Message("ana", "kafka lag", 18, "kafka"))
    assert candidates(Message("bo", "deploy kafka", 30), recent)[0] == "kafka"


lines = st.builds(
    Message,
    author=st.sampled_from([None, "", "ana", "Li Wei", "张伟", "🙂"]),
    text=st.text(max_size=20) | st.sampled_from(["ana: hi", "@张伟 好的", "/help", "Li Wei, can you?", "anyone? I"]),
    time=st.floats(-1e10, 1e10),
    thread=st.sampled_from(["", *"abcdefg"]),
)


@given(lines, st.lists(lines, max_size=15))
def test_any_lines_in_any_order_of_time_give_a_match_that_is_the_first_candidate(line, recent):
    found = candidates(line, recent)
    assert len(found) == len(set(found)) == min(5, len({each.thread for each in recent} - {""}))
    assert match(line, recent) in [None, *found[:1]]
    assert all(each.keys() <= WEIGHTS.keys() for each in signals(line, recent).values())
