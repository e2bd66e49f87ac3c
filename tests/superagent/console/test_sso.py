from datetime import timedelta

import pytest
from django.contrib.auth import get_user
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.db.models import F
from django.test import Client

from superagent import environment
from superagent.stack.errors import StackError
from tasks.access import Level, levels_of
from tasks.actions.execution import machines
from tasks.actions.people import api_tokens
from tasks.actors import INSTALLER, Actor
from tasks.models import AuditEntry, SignOn
from tests.stand_ins import oidc

ANA = {"email": "Ana@example.org", "email_verified": True}


@pytest.fixture(scope="module")
def provider():
    with oidc.Provider() as server:
        yield server
        server.shutdown()


@pytest.fixture
def sign_on(provider, settings, client, ana):
    settings.OIDC_ISSUER, settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = provider.url, oidc.CLIENT, oidc.SECRET
    User.objects.update(email="ana@example.org", is_staff=False)

    def go(claims, destination="/admin/tasks/apitoken/", **options):
        sent_to = client.get("/sso/", {"next": destination})["Location"]
        return client.get(provider.authorize(sent_to, claims, **options), follow=True)

    return go


def test_someone_who_was_added_logs_in_by_their_verified_address(sign_on, client, ana):
    assert 'href="/sso/?next=' in client.get("/admin/login/").text
    assert sign_on(ANA | {"groups": ["default:admin"]}).request["PATH_INFO"] == "/admin/tasks/apitoken/"
    assert (get_user(client), levels_of(ana)) == (ana, {"default": Level.OPERATOR})
    assert AuditEntry.objects.values_list("actor", "action", "detail__by").get() == ("ana", "login.succeeded", "sso")


def test_a_login_leads_to_no_other_site(sign_on):
    assert sign_on(ANA, "https://example.org/").redirect_chain == [("/admin/", 302)]


def test_the_groups_claim_adds_people_and_replaces_their_levels(sign_on, settings, client, ana, shop):
    settings.OIDC_GROUPS_CLAIM = "groups"
    sign_on(ANA | {"groups": ["/shop:approver", "shop:viewer", "nowhere:admin", "staff"]})
    assert levels_of(ana) == {"shop": Level.APPROVER}
    sign_on(ANA)
    assert levels_of(ana) == {}
    sign_on({"email": "new@example.org", "email_verified": True, "groups": "shop:viewer"})
    new = get_user(client)
    assert (new.username, levels_of(new), new.has_usable_password()) == ("new@example.org", {"shop": 1}, False)


@pytest.mark.parametrize(
    ("claims", "forged", "told"),
    [
        (ANA | {"email_verified": False}, {}, "no verified email"),
        ({"email": "ana@example.org"}, {"email_verified": True}, "no verified email"),
        (ANA | {"email": "stranger@example.org"}, {}, "ask an admin to add you"),
        *(
            (ANA, {claim: 1 if claim == "exp" else "other"}, "sign-on failed")
            for claim in ("aud", "iss", "nonce", "sub", "exp")
        ),
    ],
)
def test_an_answer_that_proves_nothing_lets_nobody_in(sign_on, client, claims, forged, told):
    assert told in sign_on(claims, forged=forged).text
    assert (get_user(client).is_anonymous, AuditEntry.objects.get().action) == (True, "login.failed")


def test_a_token_signed_with_another_key_lets_nobody_in(sign_on):
    assert "sign-on failed" in sign_on(ANA, key=oidc.new_key()).text


def test_someone_who_was_turned_off_stays_out(sign_on):
    User.objects.update(is_active=False)
    assert "is turned off" in sign_on(ANA).text


def test_seven_days_after_their_last_sign_on_nothing_of_theirs_works_until_the_next(sign_on, client, ana, member):
    User.objects.update(password=make_password("seven green kettles"))
    tokens = [api_tokens.issue_token(user, "ci", actor=INSTALLER) for user in (ana, member("robot"))]
    _, laptop = machines.issue_token("laptop", actor=Actor.of(ana))

    def working():
        calls = [Client().get("/api/v1/me/", headers={"Authorization": f"Bearer {token}"}) for token in tokens]
        login = Client().post("/admin/login/", {"username": "ana", "password": "seven green kettles"})
        hers = [calls[0].status_code == 200, client.get("/admin/").status_code == 200, login.status_code == 302]
        assert calls[1].status_code == 200
        return {*hers, bool(machines.with_token(laptop))}

    sign_on(ANA)
    SignOn.objects.update(admitted_at=F("admitted_at") - timedelta(days=6, hours=23))
    assert working() == {True}
    SignOn.objects.update(admitted_at=F("admitted_at") - timedelta(hours=1))
    assert working() == {False}
    sign_on(ANA)
    assert working() == {True}


def test_the_first_admin_does_not_depend_on_the_provider(sign_on, client):
    User.objects.update(username=api_tokens.FIRST_ADMIN)
    sign_on(ANA)
    assert (get_user(client).is_authenticated, SignOn.objects.exists()) == (True, False)


def test_a_login_ends_only_in_the_browser_that_began_it_and_only_once(sign_on, client, provider):
    back = provider.authorize(client.get("/sso/")["Location"], ANA)
    assert "not begun in this browser" in Client().get(back, follow=True).text
    assert [client.get(back)["Location"] for _ in range(2)] == ["/admin/", "/admin/login/"]


def test_a_provider_that_fails_leaves_the_password_form(sign_on, settings, client):
    settings.OIDC_ISSUER += "/no-such-realm"
    page = client.get("/sso/", follow=True).text
    assert "sign-on failed" in page and 'name="password"' in page


def test_with_no_issuer_there_is_no_single_sign_on(client, db):
    assert (client.get("/sso/").status_code, "/sso/" in client.get("/admin/login/").text) == (404, False)


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(environment, "find_spec", lambda name: None)
    given = environment.Environment(oidc_issuer="https://example.org", oidc_client_id="a", oidc_client_secret="b")
    with pytest.raises(StackError, match="--extra oidc"):
        given.check_single_sign_on()
