import pytest

from slideseek.configs.screening import ScreenSettings
from slideseek.models.gateway import Gateway, Route
from slideseek.tasks.agents.records import Context
from slideseek.tasks.cohort import Entry
from slideseek.tasks.screening import Screener, ThreadRuntime
from tests.support.slides import tissue_slide


@pytest.fixture(scope="session")
def tumour(tmp_path_factory):
    return tissue_slide(tmp_path_factory.mktemp("tumour") / "a.tiff")


@pytest.fixture
def review(server, tmp_path):
    """Screen one slide in this process, through the real openai client."""

    def run(slide, *, agents=(), context=None, earlier=None, loaded=None, **settings):
        named = {"model": server.model} | dict.fromkeys(agents, server.model)
        screener = Screener(ScreenSettings.load(**named | settings))
        routes = {
            role: Route(model, loaded=None if model.base_url else loaded) for role, model in screener.roles.items()
        }
        gateway = Gateway(routes, screener.settings.limits, tmp_path / "replies.sqlite")
        job = screener.job(Entry(id="a", slide=str(slide), context=Context(**context or {})))
        run.last = screener.screen(job, ThreadRuntime(gateway.complete), earlier)
        return run.last.result

    return run
