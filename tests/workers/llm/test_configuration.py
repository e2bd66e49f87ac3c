import pytest

from workers.llm import ModelRefused, Price, configured, is_configured

OWN = {"OPENAI_BASE_URL": "http://localhost:8000/v1/", "SUPERAGENT_WORKER_MODEL": "mine"}


@pytest.fixture
def given(monkeypatch):
    def given(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return given


def test_blank_variables_and_a_dotenv_file_configure_nothing(given, tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("DEEPSEEK_API_KEY=from-a-file\n")
    monkeypatch.chdir(tmp_path)
    given(OPENAI_API_KEY=" ", OPENAI_BASE_URL="")

    assert not is_configured()
    with pytest.raises(ModelRefused, match="No model is configured"):
        configured("worker")


@pytest.mark.parametrize(("variable", "host"), [("DEEPSEEK_API_KEY", "deepseek.com"), ("OPENAI_API_KEY", "openai.com")])
def test_one_key_is_enough(given, variable, host):
    given(**{variable: "sk-secret\n"})

    model = configured("router")

    assert is_configured()
    assert host in model.base_url
    assert (model.api_key, model.key_variable, model.constrained) == ("sk-secret", variable, False)
    assert model.name and model.context_tokens > 100_000 and model.idle_seconds >= 60
    assert "sk-secret" not in repr(model)


def test_with_both_keys_the_name_picks_the_provider(given):
    given(DEEPSEEK_API_KEY="d", OPENAI_API_KEY="o")

    assert [configured("worker", name).api_key for name in ("", "deepseek-v4-pro", "gpt-x")] == ["d", "d", "o"]


def test_a_url_and_a_name_are_enough_and_deepseeks_key_stays_home(given):
    given(**OWN, DEEPSEEK_API_KEY="d")

    model = configured("worker")

    assert (model.name, model.base_url, model.api_key) == ("mine", "http://localhost:8000/v1", "")


def test_the_other_parts_default_to_the_workers_model_and_a_role_overrides_it(given):
    given(**OWN, SUPERAGENT_ROUTER_MODEL="quick")

    assert configured("router").name == "quick"
    assert configured("watchdog").name == "mine"
    assert configured("worker", "careful").name == "careful"


def test_every_setting_reaches_the_model(given):
    given(
        **OWN,
        SUPERAGENT_CONTEXT_TOKENS="16000",
        SUPERAGENT_TOOL_CALLING="Constrained",
        SUPERAGENT_MODEL_DEADLINES="0.5, 9",
        SUPERAGENT_FREE_MODEL="mine",
    )

    model = configured("worker")

    assert (model.context_tokens, model.constrained, model.idle_seconds, model.total_seconds) == (16000, True, 0.5, 9)
    assert model.price == Price(0, 0)
    assert configured("worker", "other").price is None


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("SUPERAGENT_WORKER_MODEL", ""),
        ("OPENAI_BASE_URL", "localhost:8000"),
        ("OPENAI_BASE_URL", "http://localhost:port/v1"),
        ("OPENAI_API_KEY", "sk-secret”"),
        ("SUPERAGENT_CONTEXT_TOKENS", "128k"),
        ("SUPERAGENT_TOOL_CALLING", "json"),
        ("SUPERAGENT_MODEL_DEADLINES", "60"),
    ],
)
def test_a_bad_setting_is_named_in_one_line(given, variable, value):
    given(**{**OWN, variable: value})

    with pytest.raises(ModelRefused, match=variable) as raised:
        configured("worker")

    assert "\n" not in str(raised.value)
    assert "sk-secret" not in str(raised.value)
