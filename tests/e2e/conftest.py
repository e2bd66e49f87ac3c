import pytest


@pytest.fixture(autouse=True)
def every_history_is_one_that_a_provider_accepts(request):
    yield
    if "stack" in request.fixturenames:
        model = request.node.funcargs["stack"].model
        flaws, model.flaws = model.flaws, []
        assert not flaws
