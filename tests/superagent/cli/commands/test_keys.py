import os
import subprocess
import sys

import pytest

from superagent.stack import ports, postgres
from superagent.stack.home import Home, cache_folder
from superagent.stack.supervisor import supervising
from tasks.actions.governance import key_rotation
from tasks.actors import INSTALLER
from tasks.errors import Invalid
from tasks.models import AuditEntry, Channel, LanguageModel
from tests.stack import ROOT


def test_resealing_moves_channels_and_models_to_the_new_key_or_changes_nothing(settings, shop):
    Channel.objects.create(name="hook", kind="webhook", project=shop, settings={"secret": "one"})
    first, settings.SECRET_KEY = settings.SECRET_KEY, "second"
    LanguageModel.objects.create(name="big", key="two"), LanguageModel.objects.create(name="keyless")
    before = Channel.objects.get().sealed

    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "third", [first]
    assert Channel.objects.get().settings == {"secret": "one"}
    with pytest.raises(Invalid, match=r"The model big: .*SUPERAGENT_OLD_SECRET_KEYS"):
        key_rotation.reseal(actor=INSTALLER)
    assert Channel.objects.get().sealed == before

    settings.SECRET_KEY_FALLBACKS = [first, "second"]
    assert key_rotation.reseal(actor=INSTALLER) == 2
    settings.SECRET_KEY_FALLBACKS = []
    assert (Channel.objects.get().settings, LanguageModel.objects.get(name="big").key) == ({"secret": "one"}, "two")
    assert AuditEntry.objects.get().action == "key.rotated"


@pytest.mark.slow
def test_the_command_gives_a_stopped_local_stack_a_new_key(tmp_path):
    home = Home(tmp_path / "home")

    def run(*command, **variables):
        environment = {**os.environ, "SUPERAGENT_HOME": str(home.path), **variables}
        return subprocess.run([sys.executable, *command], env=environment, capture_output=True, text=True, cwd=ROOT)

    def with_database(code):
        with supervising(home) as supervisor:
            port = next(ports.free_ports())
            supervisor.start(postgres.server(home, cache_folder(), port))
            supervisor.wait_for()
            assert "Stop the local stack first" in run("-m", "superagent", "rotate-key").stderr
            variables = {"DATABASE_URL": postgres.url(home, port), "SUPERAGENT_SECRET_KEY": home.secrets().secret_key}
            done = run("manage.py", "shell", "-v0", "-c", code, **variables)
            assert done.returncode == 0, done.stderr
            return done.stdout.strip()

    migrate = "from django.core.management import call_command; call_command('migrate', verbosity=0)"
    with_database(f"{migrate}; LanguageModel.objects.create(name='big', key='kept')")
    old = home.secrets()
    rotated = run("-m", "superagent", "rotate-key")
    assert "Encrypted 1 credential under the new key." in rotated.stdout, rotated.stderr
    assert (home.secrets().secret_key != old.secret_key, home.secrets().admin_token) == (True, old.admin_token)
    assert with_database("print(LanguageModel.objects.get().key)") == "kept"
