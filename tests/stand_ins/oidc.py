"""An OpenID Connect provider on loopback, which checks the client's secret and PKCE, and signs with a real key."""

import base64
import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

CLIENT, SECRET = "superagent", "the client's secret"


def new_key():
    return rsa.generate_private_key(65537, 2048)


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.key = f"http://127.0.0.1:{self.server_port}", new_key()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def authorize(self, location, claims, forged=None, key=None):
        """Log someone in, as the page at `location` would, and return where their browser is sent."""
        assert location.startswith(f"{self.url}/authorize?")
        self.asked, self.claims = dict(parse_qsl(urlsplit(location).query)), {"sub": "1", **claims}
        standard = {"iss": self.url, "aud": CLIENT, "sub": "1", "exp": time.time() + 60, "nonce": self.asked["nonce"]}
        self.id_token = jwt.encode(standard | (forged or {}), key or self.key, "RS256", {"kid": "one"})
        return f"{self.asked['redirect_uri']}?{urlencode({'code': 'code', 'state': self.asked['state']})}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, url = self.server, self.server.url
        if self.path == "/.well-known/openid-configuration":
            places = {"authorization_endpoint": "authorize", "token_endpoint": "token", "userinfo_endpoint": "me"}
            self.answer({"issuer": url, "jwks_uri": f"{url}/keys"} | {k: f"{url}/{v}" for k, v in places.items()})
        elif self.path == "/keys":
            key = jwt.algorithms.RSAAlgorithm.to_jwk(provider.key.public_key(), as_dict=True)
            self.answer({"keys": [{**key, "kid": "one"}]})
        else:
            self.answer(self.path == "/me" and self.headers["Authorization"] == "Bearer access" and provider.claims)

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        login = f"Basic {base64.b64encode(f'{CLIENT}:{SECRET}'.encode()).decode()}"
        proved = (self.headers["Authorization"], challenge.decode()) == (login, self.server.asked["code_challenge"])
        self.answer(proved and {"id_token": self.server.id_token, "access_token": "access"})

    def answer(self, body):
        self.send_response(200 if body else 400)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body or {"error": "invalid_request"}).encode())

    def log_message(self, *_):
        pass
