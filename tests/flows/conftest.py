import pytest


@pytest.fixture(scope="module")
def running_services():
    """Real Prefect and Ray, shared by a module's flows."""
    from slideseek.flows.services import services

    with services(with_ray=True):
        yield
