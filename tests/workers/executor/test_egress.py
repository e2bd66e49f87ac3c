"""Real sandboxes and their proxy. Names are resolved by a table, and each connection goes to a test's own server."""

import asyncio
import os
import shlex
import shutil
import socket
import sys
from pathlib import Path

import psutil
import pytest

from tests.stack import git, make_repo, until
from tests.stand_ins.serving import Reply, serve
from workers.executor.egress import connections, streams
from workers.executor.egress.destinations import AccessRules, Destination, unwrapped
from workers.executor.egress.gateway import Gateway
from workers.executor.egress.mirrors import LOCATIONS, VARIABLES, Mirrors
from workers.executor.egress.policy import Policy
from workers.executor.egress.proxy import Proxy

WAYS = {"http": "", "connect": "--proxytunnel", "socks": "--proxy $SOCKS_PROXY"}


@pytest.fixture
def home(monkeypatch, tmp_path):
    """A host with no proxy and no mirror, on which names under .here lead to loopback and no other resolves."""

    async def resolve(to):
        if not (to.is_loopback or to.host.endswith(".here")):
            raise socket.gaierror
        return [unwrapped("127.0.0.1")]

    monkeypatch.setattr(connections, "resolve", resolve)
    for name in [each for each in os.environ if each.upper().endswith(("_PROXY", *VARIABLES, *LOCATIONS))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def site(home):
    def answer(request):
        server.requests.append(request)
        return server.pages.get(request.path) or Reply(200, b"tangerine" + request.body)

    with serve(answer) as server:
        server.requests, server.pages, server.port = [], {}, server.server_port
        yield server
        server.shutdown()


@pytest.fixture(params=["here", "through a gateway"])
def policy(request, home):
    if request.param == "here":
        yield Policy()
        return
    server = streams.run(Gateway(Destination("127.0.0.1", 0), "token").listen()).result()
    yield Policy(Gateway(Destination(*server.sockets[0].getsockname()), "token").connect)
    server.get_loop().call_soon_threadsafe(server.close)


@pytest.mark.parametrize("way", WAYS)
def test_a_named_host_is_reached_and_another_name_for_it_is_not(make_driver, site, policy, way):
    driver = make_driver(network=True, hosts=[f"named.here:{site.port}"], policy=policy).open()
    assert driver.output(f"curl -sf {WAYS[way]} http://named.here:{site.port}/a") == "tangerine"
    ending = driver.run(f"curl -sf {WAYS[way]} http://other.here:{site.port}/b")
    assert ending["exit_code"] and ending["blocked"] == [{"host": f"other.here:{site.port}", "cause": "private"}]
    assert [request.path for request in site.requests] == ["/a"]
    assert driver.run("true")["blocked"] == []


@pytest.mark.parametrize("network", [False, "packages", True])
def test_the_hosts_loopback_is_out_of_reach_and_the_sandboxs_own_is_not(make_driver, site, network):
    driver, url = make_driver(network=network).open(), f"http://127.0.0.1:{site.port}"
    assert driver.run(f"curl -sf {url} || curl -sf --noproxy '' {url}")["exit_code"] and not site.requests
    own = f"echo own > page; python3 -m http.server {site.port} -b 127.0.0.1 &>/dev/null &"
    assert driver.output(f"{own} curl -s --retry 20 --retry-connrefused --retry-delay 1 {url}/page") == "own"


def test_a_role_with_no_network_reaches_no_named_host_though_setup_does(make_driver, site):
    fetch = f"curl -sf http://named.here:{site.port}"
    driver = make_driver(hosts=["named.here"]).open(setup=f"{fetch}/setup", trusted=False)
    assert driver.run(f"{fetch}/command")["blocked"][0]["cause"] == "no_network"
    assert [request.path for request in site.requests] == ["/setup"]


def test_a_program_that_knows_no_proxy_finds_a_named_port_on_its_loopback(make_driver, site):
    driver = make_driver(network="packages", hosts=[f"db.here:{site.port}", f"localhost:{site.port}"]).open()
    assert driver.output(f"curl -s --noproxy '*' http://127.0.0.{{1,2}}:{site.port}") == "tangerine" * 2


@pytest.mark.parametrize("options", ["", "-H 'Transfer-Encoding: chunked'", "--proxytunnel"])
def test_large_bodies_pass_whole_in_both_directions(make_driver, site, policy, options):
    driver = make_driver(network="packages", hosts=["named.here"], policy=policy).open()
    post = f"curl -s -H Expect: {options} --data-binary @sent http://named.here:{site.port}"
    assert driver.output(f"head -c 9000000 /dev/urandom > sent; {post} | tail -c +10 | cmp - sent && echo ok") == "ok"


def test_an_upstream_proxy_gets_what_is_allowed_with_a_login_that_the_sandbox_never_sees(
    make_driver, site, monkeypatch
):
    monkeypatch.setenv("http_proxy", f"http://agent:qu%40ince@127.0.0.1:{site.port}")
    driver = make_driver(network="packages").open(setup="curl -sf http://shop.test/base")
    told = driver.output("env; curl -s http://pypi.org/simple http://shop.test/changed")
    assert "ince" not in told and "may not connect to shop.test:80" in told
    assert [(each.headers["Host"], each.path) for each in site.requests] == [
        ("shop.test", "/base"),
        ("pypi.org", "/simple"),
    ]
    assert site.requests[0].headers["Proxy-Authorization"] == "Basic YWdlbnQ6cXVAaW5jZQ=="
    assert driver.run(f"curl -sf --noproxy '' -p http://127.0.0.1:{site.port}")["blocked"][0]["cause"] == "private"


@pytest.mark.parametrize("scheme", ["http", "socks5h"])
def test_a_tunnel_goes_on_through_an_upstream_proxy(make_driver, site, monkeypatch, scheme):
    async def to_the_site(rules, to, request):
        asked.append(str(to))
        return streams.Stream(*await asyncio.open_connection("127.0.0.1", site.port))

    asked, listener = [], socket.create_server(("127.0.0.1", 0))
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{listener.getsockname()[1]}")
    upstream = streams.run(Proxy(AccessRules(True), to_the_site, print).serve({listener: None}))
    assert make_driver(network=True).open().output("curl -sp http://shop.test:8080") == "tangerine"
    assert asked == ["shop.test:8080"]
    upstream.cancel()


def test_no_proxy_keeps_a_host_from_the_upstream_proxy(make_driver, site, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{site.port}")
    monkeypatch.setenv("no_proxy", "localhost, .test")
    told = make_driver(network=True).open().output("curl -s http://shop.test")
    assert "its name does not resolve" in told and not site.requests


def send(driver, raw):
    script = (
        "import os, socket; s = socket.create_connection(('127.0.0.1', int(os.environ['http_proxy'].split(':')[2])));"
        f"s.sendall({raw!r}); print(s.makefile().read())"
    )
    return driver.output(f"python3 -c {shlex.quote(script)}")


def test_a_second_request_on_a_connection_never_reaches_the_upstream_proxy(make_driver, home, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as upstream:
        upstream.settimeout(30)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{upstream.getsockname()[1]}")
        driver = make_driver(network="packages").open()
        two = "GET http://pypi.org/ HTTP/1.1\r\nHost: shop.test\r\n\r\nGET http://shop.test/ HTTP/1.1\r\n\r\n"
        command = f"exec 3<>/dev/tcp/127.0.0.1/${{http_proxy##*:}}; printf {shlex.quote(two)} >&3; cat <&3"
        driver.run(command, wait=0)
        with upstream.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
            connection.shutdown(socket.SHUT_WR)
            heard = connection.makefile().read()
    assert "pypi.org" in heard and "shop.test" not in heard


@pytest.mark.parametrize(
    "raw",
    [
        b"nonsense\r\n\r\n",
        b"GET / HTTP/1.1\r\n\r\n",
        b"CONNECT named.here:99999 HTTP/1.1\r\n\r\n",
        b"GET http://named.here/ HTTP/1.1\r\nA: b\nC: d\r\n\r\n",
        b"POST http://named.here/ HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
    ],
)
def test_a_malformed_request_gets_a_clear_answer(make_driver, home, raw):
    assert "cannot read the request" in send(make_driver().open(), raw)


def test_the_gateway_serves_only_executors_that_have_its_token(make_driver, site):
    server = streams.run(Gateway(Destination("127.0.0.1", 0), "token").listen()).result()
    policy = Policy(Gateway(Destination(*server.sockets[0].getsockname()), "another").connect)
    driver = make_driver(network=True, hosts=["named.here"], policy=policy).open()
    assert "another token" in driver.output(f"curl -s http://named.here:{site.port}") and not site.requests
    server.get_loop().call_soon_threadsafe(server.close)


def test_a_stopped_sandbox_leaves_no_socket_open(make_driver, home):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        streams.run(connections.resolve(Destination("localhost", 1))).result()  # The loop has sockets of its own.
        port, before = silent.getsockname()[1], psutil.Process().num_fds()
        driver = make_driver(network=True, hosts=[f"named.here:{port}"]).open()
        driver.output(f"curl -sp http://named.here:{port} &>/dev/null &")
        with silent.accept()[0]:
            driver.executor.stop("task")
            until("its sockets to close", lambda: psutil.Process().num_fds() <= before + 1)


def test_what_setup_was_refused_is_told_with_the_next_command(make_driver, home):
    driver = make_driver().open(setup="curl -s https://shop.test; true", trusted=False)
    assert driver.run("true")["blocked"] == [{"host": "shop.test:443", "cause": "changed_files"}]


def test_git_clones_through_the_proxy(make_driver, site, tmp_path):
    repo = make_repo(tmp_path / "lib", {"a": "cloned"})
    git(repo, "update-server-info")
    files = {f"/{path.relative_to(repo)}": path for path in repo.glob(".git/**/*") if path.is_file()}
    site.pages = {name: Reply(200, path.read_bytes()) for name, path in files.items()}
    driver = make_driver(network="packages", hosts=["git.here"]).open()
    assert driver.output(f"git clone -q http://git.here:{site.port}/.git lib; cat lib/a") == "cloned"


MAVEN = "<settings><mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>URL/</url></mirror></mirrors></settings>"
CARGO = '[source.crates-io]\nreplace-with = "m"\n[source.m]\nregistry = "sparse+URL/"\n[registry]\ntoken = "quince"\n'
TOOLS = {
    "pip": (".config/pip/pip.conf", "[global]\nindex-url = URL\ntrusted-host = mirror.here", "pip download shop"),
    "uv": (".config/uv/uv.toml", '[[index]]\nurl = "URL"\ndefault = true', "echo shop | uv pip compile -"),
    "npm": (".npmrc", "registry=URL\n//mirror.here/:_authToken=quince", "npm view shop"),
    "cargo": (".cargo/config.toml", CARGO, "cargo install shop"),
    "go": (".config/go/env", "GOPROXY=URL", "go list -m shop.test/shop@latest"),
    "mvn": (".m2/settings.xml", MAVEN, "mvn -q test.shop:shop:1:shop"),
}


@pytest.mark.parametrize("tool", TOOLS)
def test_a_package_manager_finds_this_hosts_mirror_through_the_proxy(make_driver, site, home, tool):
    real_home = Path("~" + psutil.Process().username()).expanduser()
    folders = [*real_home.glob(".rustup/toolchains/*/bin"), Path(sys.prefix, "bin"), *map(Path, os.get_exec_path())]
    if not (program := shutil.which(tool, path=os.pathsep.join(str(each) for each in folders if each.name != "shims"))):
        pytest.skip(f"{tool} is not installed")
    name, settings, command = TOOLS[tool]
    (home / name).parent.mkdir(parents=True, exist_ok=True)
    (home / name).write_text(settings.replace("URL", f"http://agent:quince@mirror.here:{site.port}/mirror"))
    folder = Path(program).parent
    driver = make_driver(network="packages", path=[str(folder)], lend=[str(folder.parent)]).open()
    told = driver.run(f"{command}; cat ~/{name}")["output"]
    assert site.requests and site.requests[0].path.startswith("/mirror/") and "quince" not in told, told


def test_mirrors_in_variables_lose_their_logins_and_a_broken_file_is_passed_over(home, monkeypatch):
    monkeypatch.setenv("GOPROXY", "https://me:quince@go.acme.test,http://[fd00::7]:3000|direct")
    (home / ".cargo").mkdir()
    (home / ".cargo/config.toml").write_text("[source")
    mirrors = Mirrors()
    assert mirrors.variables == {"GOPROXY": "https://go.acme.test,http://[fd00::7]:3000|direct"}
    assert mirrors.hosts[-2:] == ["go.acme.test:443", "[fd00::7]:3000"] and ".cargo/config.toml" not in mirrors.files


@pytest.mark.slow
@pytest.mark.parametrize(
    "install",
    [
        "python3 -m venv env && env/bin/pip install six && env/bin/python -m six",
        "uv pip install --target lib six && test -f lib/six.py",
        "npm install is-number && test -d node_modules/is-number",
    ],
)
def test_a_package_is_installed_from_its_registry_with_no_settings(make_driver, install):
    path = [str(Path(found).parent) for tool in ("uv", "npm") if (found := shutil.which(tool))]
    driver = make_driver(network="packages", path=[*path, f"{sys.prefix}/bin"], lend=[*path, sys.prefix]).open()
    if driver.run(f"command -v {install.split()[0]}")["exit_code"]:
        pytest.skip("this tool is not installed")
    ending = driver.run(install, timeout=300, wait=300)
    assert (ending["exit_code"], ending["blocked"]) == (0, []), ending
