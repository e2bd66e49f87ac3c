from tasks.actions.tasks import inbox
from tasks.models import Event, Task
from tests.channels import apply
from tests.record import person, take_lease

TOKEN, VALUE = "gh" + "p_" + "a1B2" * 9, "plain-looking-words"
TEXT = f"Use {TOKEN} and {VALUE} now."


def test_a_pasted_token_reaches_the_task_and_is_shown_to_nobody_else(api, client, member):
    apply(projects=[{"name": "default", "env": {"API_TOKEN": VALUE}}])
    posted = api.send("tasks/", {"goal": TEXT, "subscribe": ["deploy:7"]}).json()
    api.send("events/", {"key": "k", "text": TEXT, "subject": f"task:{posted['id']}"})
    task, event = Task.objects.get(), Event.objects.get()
    inbox.say(task.id, TEXT, actor=person())
    assert posted["goal"] == api.rows("tasks/")[0]["goal"] == task.goal == TEXT

    take_lease()  # Home shows what runs.
    client.force_login(other := member("bo", "default:viewer"))
    theirs = type(api)(other)
    routes = ["tasks/", f"tasks/{task.id}/", f"tasks/{task.id}/messages/", "events/", f"events/{event.id}/", "threads/"]
    pages = ["", "board/", "tasks/task/", "tasks/event/", "tasks/thread/", "tasks/subscription/"]
    pages += [f"tasks/{row._meta.model_name}/{row.id}/change/" for row in (task, event, task.thread)]
    answers = [theirs.read(route) for route in routes] + [client.get(f"/admin/{page}") for page in pages]
    for answer in answers:
        text = answer.content.decode()
        assert "redacted" in text and TOKEN[:12] not in text and VALUE not in text, answer.request["PATH_INFO"]
