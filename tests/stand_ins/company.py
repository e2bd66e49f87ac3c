"""A company's network on loopback: a private CA, PgBouncer and Redis behind TLS, and a proxy that opens TLS."""

import contextlib
import os
import select
import socket
import socketserver
import ssl
import subprocess
import sysconfig
import threading
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from superagent.stack import ports, postgres, programs
from superagent.stack.home import cache_folder
from tests.stack import until
from tests.stand_ins import debian

# Only the proxy knows the names under it.
DOMAIN = "company.test"


def issue(folder: Path) -> tuple[Path, Path, Path]:
    """Return a new CA's certificate, and a certificate and key from it for loopback and the company's names."""
    ca, cert, key = folder / "ca.pem", folder / "cert.pem", folder / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for more in (
        "-subj /CN=company -addext keyUsage=keyCertSign -out ca.pem -keyout ca.key",
        "-subj /CN=server -CA ca.pem -CAkey ca.key -out cert.pem -keyout key.pem -addext basicConstraints=CA:FALSE"
        f" -addext subjectAltName=IP:127.0.0.1,DNS:*.{DOMAIN}",
    ):
        subprocess.run(f"{request} {more}".split(), cwd=folder, check=True, capture_output=True)
    return ca, cert, key


class Company(contextlib.ExitStack):
    """Use it in `with`. `postgres_url` is the server behind PgBouncer."""

    def __init__(self, folder: Path, postgres_url: str) -> None:
        super().__init__()
        self.folder, self._postgres = folder, postgres_url
        self.ca, self._cert, self._key = issue(folder)
        free = ports.free_ports()
        self._bouncer_port, self._redis_port = next(free), next(free)
        self.redis_url = f"rediss://:a-redis-password@127.0.0.1:{self._redis_port}/0?ssl_ca_certs={self.ca}"

    def __enter__(self):
        try:
            self._start_pgbouncer()
            self._start_redis()
            self.proxy = self.enter_context(Proxy(self._cert, self._key))
        except BaseException:
            self.close()
            raise
        self.callback(self.proxy.shutdown)
        return self

    def new_database(self, name: str) -> str:
        """Its owner is no superuser, as on a managed server."""
        with psycopg.connect(self._postgres, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} OWNER tenant")
        tls = f"sslmode=verify-full&sslrootcert={self.ca}"
        return f"postgresql://tenant:a-tenant-password@127.0.0.1:{self._bouncer_port}/{name}?{tls}"

    def _start_pgbouncer(self) -> None:
        root = debian.unpacked("pgbouncer", ["pgbouncer", "libc-ares2", "libevent-2.1-7"])
        with psycopg.connect(self._postgres, autocommit=True) as connection:
            connection.execute("CREATE ROLE tenant LOGIN PASSWORD 'a-tenant-password'")
        (self.folder / "users").write_text('"tenant" "a-tenant-password"\n')
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": self._bouncer_port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": "users",
            "pool_mode": "transaction",
            "default_pool_size": 6,
            "server_round_robin": 1,  # so that whatever relies on a session fails at once
            "client_tls_sslmode": "require",
            "client_tls_cert_file": self._cert,
            "client_tls_key_file": self._key,
        }
        lines = ["[databases]", f"* = host=127.0.0.1 port={urlsplit(self._postgres).port}", "[pgbouncer]"]
        (self.folder / "pgbouncer.ini").write_text("\n".join([*lines, *(f"{k} = {v}" for k, v in settings.items())]))
        libraries = root / "usr/lib" / sysconfig.get_config_var("MULTIARCH")
        command = [*postgres._root_wrapper()[0], root / "usr/sbin/pgbouncer", "pgbouncer.ini"]  # It refuses root too.
        self._start("pgbouncer", command, self._bouncer_port, LD_LIBRARY_PATH=str(libraries))

    def _start_redis(self) -> None:
        options = f"--bind 127.0.0.1 --port 0 --tls-port {self._redis_port} --tls-auth-clients no"
        files = ["--tls-cert-file", self._cert, "--tls-key-file", self._key, "--save", ""]
        command = [programs.redis(cache_folder()), *options.split(), *files, "--requirepass", "a-redis-password"]
        self._start("redis", command, self._redis_port)

    def _start(self, name: str, command: list, port: int, **variables: str) -> None:
        log = self.folder / f"{name}.log"
        with log.open("wb") as output:
            variables["PATH"] = os.defpath
            process = subprocess.Popen(command, cwd=self.folder, env=variables, stdout=output, stderr=output)
        self.callback(process.wait)
        self.callback(process.kill)

        def ready():
            assert process.poll() is None, log.read_text()
            return ports.accepts(port)

        until(f"{name} to start", ready)


class Proxy(socketserver.ThreadingTCPServer):
    """It answers CONNECT with the company's certificate, and passes the plain text to a server on loopback."""

    daemon_threads = True

    def __init__(self, cert: Path, key: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.ports: dict[str, int] = {}
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(cert, key)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def publish(self, name: str, port: int) -> str:
        self.ports[f"{name}.{DOMAIN}:443"] = port
        return f"https://{name}.{DOMAIN}"


class _Tunnel(socketserver.StreamRequestHandler):
    server: Proxy

    def handle(self) -> None:
        _, target, _ = self.rfile.readline().decode().split()
        while self.rfile.readline().strip():
            pass
        if target not in self.server.ports:
            return self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with (
            contextlib.suppress(OSError),
            self.server.context.wrap_socket(self.request, server_side=True) as client,
            socket.create_connection(("127.0.0.1", self.server.ports[target])) as service,
        ):
            while True:
                for ready in select.select([client, service], [], [])[0]:
                    if not (data := ready.recv(65536)):
                        return None
                    (service if ready is client else client).sendall(data)
        return None
