from django.urls import reverse

from tasks.models import Node, Task, Workflow
from tests.channels import apply
from tests.record import new_task
from tests.superagent.console.forms import page_of, refusals, save

NODES = "- {id: make, goal: Make it.}\n- {id: look, after: make, goal: Look., until: look.ok, back_to: make}"


def test_a_workflow_is_typed_drawn_and_refused_with_its_cause(console):
    refused = save(console, page_of(Workflow, "add"), name="flow", nodes=NODES.replace("after: make", "after: mkae"))
    assert "look > after: there is no node 'mkae'" in refusals(refused)["nodes"]
    page = save(console, page_of(Workflow, "add"), name="flow", nodes=NODES)
    assert page.text.count('class="node') == 2 and 'class="arrow back"' in page.text


def test_an_operator_starts_a_workflow_in_her_own_projects_with_input_that_fits(client, member, shop):
    schema = {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer", "minimum": 1}}}
    apply(workflows=[{"name": "flow", "input": schema, "nodes": [{"id": "a", "goal": "A.", "checks": ["hush"]}]}])
    client.force_login(member("ola", "shop:operator"))
    flow = Workflow.objects.get()
    assert "hush" not in client.get(page_of(flow)).text
    start = page_of(flow, "start")
    assert "project" in refusals(save(client, start, goal="Go.", project="default", input_0=1))
    assert "less than the minimum" in refusals(save(client, start, goal="Go.", input_0=0))["__all__"]
    save(client, start, goal="Go.", input_0=2)
    assert list(Task.objects.values_list("workflow__name", "project__name", "input")) == [("flow", "shop", {"n": 2})]


def test_a_tasks_page_draws_each_node_and_takes_a_correction(console):
    task, spec = new_task(), {"id": "all", "goal": "<b>Work.</b>", "each": "input.parts"}
    Node.objects.create(parent=task, key="all", spec=spec, state="running")
    Node.objects.create(parent=task, key="all.1", group="all", spec=spec, state="failed")
    Task.objects.update(understanding={"criteria": ["It is quick."]})
    page = console.get(page_of(task)).text
    assert page.count('class="node danger"') == page.count('class="arrow"') == 1 and "<b>Work" not in page
    console.post(reverse("admin:tasks_task_steer", args=[task.id]), {"verb": "correct", "criteria": "A.\r\n\r\nB."})
    assert Task.objects.get().understanding["criteria"] == ["A.", "B."]
