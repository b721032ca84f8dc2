import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Set before anything imports the package, so that no test touches the user's own data or servers.
_home = tempfile.TemporaryDirectory(prefix="slideseek-tests-")
os.environ["SLIDESEEK_HOME"] = _home.name
for name in ("PREFECT_API_URL", "PREFECT_HOME", "RAY_ADDRESS", "MLFLOW_TRACKING_URI", "OPENAI_API_KEY"):
    os.environ.pop(name, None)

settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_unconfigure():
    _home.cleanup()


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the outside data in ../shared is absent")
    return folder


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    """Three drawn slides: glandular carcinoma, solid carcinoma and normal."""
    from slideseek.data_catalog.synthetic import draw_cohort

    return draw_cohort(tmp_path_factory.mktemp("synthetic"))


@pytest.fixture
def server():
    from tests.support.scripted_server import ScriptedServer

    with ScriptedServer() as scripted:
        yield scripted
