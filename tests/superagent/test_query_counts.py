from tasks.actions.governance import tallies
from tasks.text import redaction
from tests import crowd, routes


def test_no_page_or_route_takes_more_queries_for_more_rows(root, member):
    clients = {"admin": routes.client_of(root), "member": routes.client_of(member("ana", "default:admin"))}

    def counts(things, tasks):
        crowd.configure(things)
        crowd.add_tasks(tasks, days=2)
        tallies.catch_up()
        redaction.redact("", None)
        found = {}
        for route in routes.routes():
            for who, client in clients.items():
                response, queries = routes.read(client, route.url)
                if response.status_code == 200:
                    found[who, route.pattern] = len(queries)
        return found

    few, many = counts(1, 12), counts(3, 30)
    assert {
        ("member", "/admin/"),
        ("member", "/admin/metrics/"),
        ("member", "/admin/tasks/task/<path:object_id>/change/"),
        ("member", "/api/v1/tasks/<str:id>/steps/"),
        ("admin", "/admin/tasks/auditentry/"),
    } <= few.keys() & many.keys()
    assert {page: (few[page], count) for page, count in many.items() if count > few.get(page, count)} == {}
