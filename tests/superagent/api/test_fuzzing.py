"""Requests made up from the OpenAPI schema, valid and not. None may end in a server error."""

import pytest
import schemathesis
from django.core.wsgi import get_wsgi_application
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from tasks.actions.people import api_tokens
from tasks.actors import INSTALLER
from tasks.models import ApiToken, Approval, Event, Task, Thread

pytestmark = pytest.mark.slow

# These make the server call an address, or store one that it would call later.
CALLING_OUT = r"/(configuration|channels|model)/"
EXAMPLES = 12


def test_no_request_ends_in_a_server_error(transactional_db, api, root, held, starting):
    held(), api.tell(kind="job", conversation="chat:a", addressed=True)
    headers = {"Authorization": f"Bearer {api_tokens.issue_token(root, 'fuzzing', actor=INSTALLER)}"}
    ApiToken.objects.filter(name="fuzzing").update(id=4_815_162_342)  # or a request might revoke it
    rows = {"tasks": Task, "events": Event, "threads": Thread, "approvals": Approval, "tokens": ApiToken}
    ids = {name: str(model.objects.earliest("created_at").pk) for name, model in rows.items()}
    schema = schemathesis.openapi.from_wsgi("/api/v1/schema/", get_wsgi_application(), headers=headers)
    schema.config.generation.update(with_security_parameters=False)
    faults, statuses = {}, set()

    def send(case, real_id):
        if isinstance(case.body, dict):
            case.body.pop("repo", None)  # git would be asked for it
        if real_id and "{id}" in case.path:
            case.path_parameters["id"] = ids.get(case.path.split("/")[3], "1")
        try:
            statuses.add(status := case.call(headers=headers).status_code)
        except Exception as error:
            status = repr(error)
        if status not in range(500):
            faults.setdefault(case.operation.label, (status, case.path_parameters, case.query, case.body))

    for found in schema.exclude(method="POST", path_regex=CALLING_OUT).get_all_operations():
        for mode in GenerationMode:
            explore(found.ok(), mode, send)
    assert not faults, "\n".join(map(str, faults.items()))
    assert {200, 201, 202, 400, 404} <= statuses and 401 not in statuses


def explore(operation, mode, send):
    if mode is GenerationMode.NEGATIVE and not (operation.body or operation.query):
        return

    @seed(1)
    @settings(
        max_examples=EXAMPLES,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(generation_mode=mode), st.booleans())
    def run(case, real_id):
        send(case, real_id)

    run()
