import pytest

from workers.llm import ModelRefused, catalog, configured, is_configured
from workers.llm.usage import Usage, cost_of

USED = Usage(1000, 100)
OWN = {"OPENAI_BASE_URL": "http://localhost:8000/v1/", "SUPERAGENT_WORKER_MODEL": "mine"}
AZURE_DEPLOYMENT = "https://acme.openai.azure.com/openai/deployments/mine?api-version=2024-10-21"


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


@pytest.mark.parametrize("part", ["worker", "router", "watchdog"])
@pytest.mark.parametrize(
    ("variable", "host", "api"),
    [
        ("DEEPSEEK_API_KEY", "deepseek.com", "chat"),
        ("OPENAI_API_KEY", "openai.com", "responses"),
        ("ANTHROPIC_API_KEY", "anthropic.com", "anthropic"),
        ("GEMINI_API_KEY", "googleapis.com", "chat"),
        ("OPENROUTER_API_KEY", "openrouter.ai", "chat"),
    ],
)
def test_one_key_is_enough(given, variable, host, api, part):
    given(**{variable: "sk-secret\n"})

    model, workers = configured(part), configured("worker")

    assert is_configured()
    assert host in model.base_url and model.api == api
    assert 0 < cost_of(USED, model) <= cost_of(USED, workers)
    assert part == "worker" or cost_of(USED, model) < cost_of(USED, workers) or model.effort == "low"
    assert (model.api_key, model.key_variable, model.constrained) == ("sk-secret", variable, False)
    assert model.name and model.context_tokens >= 1_000_000 and model.idle_seconds >= 60
    assert "sk-secret" not in repr(model)


def test_with_both_keys_the_name_picks_the_provider(given):
    given(DEEPSEEK_API_KEY="d", OPENAI_API_KEY="o")

    assert [configured("worker", name).api_key for name in ("", "deepseek-v4-pro", "gpt-x")] == ["d", "d", "o"]


def test_each_key_goes_to_its_own_provider_alone(given):
    given(OPENAI_API_KEY="o", ANTHROPIC_API_KEY="a", GEMINI_API_KEY="g", OPENROUTER_API_KEY="r")
    names = ("gpt-5", "claude-opus-5", "gemini-4-neon", "deepseek/deepseek-v4-pro", "my-fine-tune")
    assert [configured("worker", name).api_key for name in names] == ["o", "a", "g", "r", "o"]

    urls = ("https://api.anthropic.com", "http://api.anthropic.com", "https://api.anthropic.com.example.org")
    assert [configured("worker", "claude-opus-5", url).api_key for url in urls] == ["a", "", ""]


def test_a_gateways_key_stays_with_the_gateway(given):
    given(**OWN, OPENAI_API_KEY="o", ANTHROPIC_API_KEY="a", ANTHROPIC_BASE_URL="https://gateway.example.org")

    assert configured("worker", "gpt-5", "https://api.openai.com/v1").api_key == ""
    assert configured("worker", "claude-opus-5", "https://api.anthropic.com").api_key == ""


@pytest.mark.parametrize(
    ("url", "used", "api"),
    [
        ("https://acme.openai.azure.com/", "https://acme.openai.azure.com/openai/v1", "responses"),
        ("https://acme.openai.azure.com/openai/v1/", "https://acme.openai.azure.com/openai/v1", "responses"),
        ("https://a.openai.azure.com?api-version=1", "https://a.openai.azure.com/openai/v1?api-version=1", "responses"),
        ("https://api.deepseek.com/anthropic", "https://api.deepseek.com/anthropic", "anthropic"),
        ("https://eu.api.openai.com/v1", "https://eu.api.openai.com/v1", "responses"),
        (AZURE_DEPLOYMENT, AZURE_DEPLOYMENT, "chat"),
        ("https://api.openai.com/v1", "https://api.openai.com/v1", "responses"),
        ("http://localhost:11434/v1", "http://localhost:11434/v1", "chat"),
    ],
)
def test_the_api_follows_from_the_url(given, url, used, api):
    given(OPENAI_BASE_URL=url, OPENAI_API_KEY="o", SUPERAGENT_WORKER_MODEL="mine")

    assert (configured("worker").base_url, configured("worker").api, configured("worker").api_key) == (used, api, "o")


@pytest.mark.parametrize(
    ("name", "listed"),
    [
        *((name, True) for name in ("gpt-5", "claude-sonnet-4-6", "anthropic/claude-sonnet-4.6", "deepseek-flash")),
        *((name, False) for name in ("gpt-oss:20b", "deepseek-r1", "deepseek-ai/DeepSeek-V4-Flash", "gemma-3-27b-it")),
    ],
)
def test_behind_an_unknown_url_only_a_model_that_nobody_can_host_has_its_list_price(given, name, listed):
    given(**OWN)

    model = configured("worker", name)

    assert (model.price is not None, model.context_tokens > 32_768) == (listed, listed)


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
    assert model.price == catalog.own_price(0, 0)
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
        ("SUPERAGENT_MODEL_API", "grpc"),
        ("SUPERAGENT_MODEL_DEADLINES", "60"),
    ],
)
def test_a_bad_setting_is_named_in_one_line(given, variable, value):
    given(**{**OWN, variable: value})

    with pytest.raises(ModelRefused, match=variable) as raised:
        configured("worker")

    assert "\n" not in str(raised.value)
    assert "sk-secret" not in str(raised.value)
