from tasks.models import Account, AuditEntry, Channel, Effect, Schedule
from tests import channels
from tests.stand_ins.github import GitHubStandIn

SECRET = "a-very-private-value-for-the-hook"


def act(console, model, action, *rows):
    selected = {"action": action, "_selected_action": [row.pk for row in rows]}
    return console.post(f"/admin/tasks/{model}/", selected, follow=True).text


def test_a_channel_shows_its_hook_and_error_and_is_tested_without_showing_a_secret(console, tmp_path):
    with GitHubStandIn(tmp_path) as github:
        channels.connect("code", "github", api_url=github.api_url, repos="acme/shop", token=SECRET)
        Channel.objects.update(error="It was <b>slow.")
        row = Channel.objects.get()
        pages = [act(console, "channel", "test", row), console.get(f"/admin/tasks/channel/{row.id}/change/").text]
    assert "answered 401" in pages[0]
    for page in pages:
        assert "/hooks/code/" in page and "It was &lt;b&gt;slow." in page
        assert SECRET not in page and row.sealed not in page


def test_an_admin_links_and_unlinks_an_account(console, member):
    bo = member("bo")
    channels.connect("hook", "webhook", secret=SECRET)
    form = {"user": bo.id, "channel": Channel.objects.get().id, "name": "U1"}
    assert [console.post("/admin/tasks/account/add/", form).status_code for _ in range(2)] == [302, 200]
    assert "Unlinked 1 account." in act(console, "account", "unlink", bo.accounts.get())
    audited = AuditEntry.objects.filter(action__startswith="account.").order_by("id").values_list("action", flat=True)
    assert (list(audited), Account.objects.count()) == (["account.linked", "account.unlinked"], 0)


def test_a_schedule_shows_its_next_run_in_its_own_zone(console):
    channels.apply(schedules=[{"name": "daily", "cron": "0 9 * * *", "timezone": "Asia/Tokyo", "goal": "Look."}])
    for page in ("", f"{Schedule.objects.get().id}/change/"):
        assert "09:00 JST" in console.get(f"/admin/tasks/schedule/{page}").text


def test_undelivered_effects_are_found_and_sent_again(console):
    lost, waiting = (channels.effect("gone", "gone:1", text=text) for text in ("Lost words.", "Waiting words."))
    Effect.objects.filter(id=lost.id).update(state="unknown")
    page = console.get("/admin/tasks/effect/?undelivered=yes").text
    assert "Lost words." in page and "Waiting words." not in page
    page = act(console, "effect", "send_again", lost, waiting)
    assert f"{lost} will be sent again." in page and f"{waiting} is not a message" in page
    assert Effect.objects.get(id=lost.id).state == "pending"
