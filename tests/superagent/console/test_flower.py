import re

import httpx2

from superagent.stack import ports
from superagent.stack.home import Home


def test_an_admin_reaches_the_real_flower_with_the_consoles_login(stack):
    with httpx2.Client(base_url=stack.url, follow_redirects=True, trust_env=False) as browser:
        login = browser.get("/flower/")
        assert login.url.path == "/admin/login/"
        form = {
            "username": "admin",
            "password": Home(stack.home).secrets().admin_password,
            "csrfmiddlewaretoken": browser.cookies["csrftoken"],
        }
        page = browser.post(login.url, data=form)
        assert (page.url.path, "Flower" in page.text) == ("/flower/", True)
        assert browser.get(re.search(r'href="(/flower/static/[^"]+)"', page.text)[1]).status_code == 200


def test_a_non_admin_is_kept_out(client, ana):
    client.force_login(ana)
    assert client.get("/flower/").status_code == 403


def test_another_sites_form_is_refused_and_an_absent_flower_is_explained(console, settings):
    settings.FLOWER_URL = f"http://flower:tangerine@127.0.0.1:{next(ports.free_ports())}"
    assert console.post("/flower/api/x", headers={"Origin": "http://example.org"}).status_code == 403
    response = console.post("/flower/api/x", headers={"Origin": "http://testserver"})
    assert (response.status_code, "tangerine" in response.text) == (502, False)
