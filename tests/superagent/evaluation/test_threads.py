from superagent.evaluation.threads import score
from superagent.ingest.threads.matching import WINDOW, Message


def log(threads):
    return [Message("ana", f"message {n}", n, thread) for n, thread in enumerate(threads)]


def previous(line, recent):
    return recent[-1].thread if recent else None


def last_thread(line, recent):
    return [recent[-1].thread]


def test_each_message_weighs_the_same_and_logs_share_no_threads():
    scores = score([log("xxxxxy"), log("xy")], previous, last_thread)
    assert (scores.logs, scores.messages, scores.one_to_one) == (2, 8, 6 / 8)


def test_recall_counts_only_peoples_messages_in_threads_that_have_appeared():
    lines = [*log("xxyx"), Message(None, "bo has joined", 9, "y")]
    assert score([lines], previous, last_thread).candidate_recall == 1 / 2


def test_recall_is_unknown_when_no_message_continues_a_thread():
    assert score([log("xyz")]).candidate_recall is None


def test_a_thread_that_has_left_the_window_counts_as_missed():
    scores = score([log("x" + "y" * WINDOW + "x")], previous, lambda line, recent: [each.thread for each in recent])
    assert scores.candidate_recall == (WINDOW - 1) / WINDOW


def test_matching_sees_no_label_and_no_later_message():
    calls = []
    score([log("xyxy")], lambda line, recent: calls.append((line, recent)), last_thread)
    assert [[each.time for each in recent] for _, recent in calls] == [[], [0], [0, 1], [0, 1, 2]]
    assert not {"x", "y"} & {each.thread for line, recent in calls for each in (line, *recent)}


def test_ranking_sees_the_labels_of_earlier_messages_only():
    calls = []
    score([log("xyx")], previous, lambda line, recent: calls.append((line.thread, list(recent))) or [])
    assert calls == [("", log("xy"))]
