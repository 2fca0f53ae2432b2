"""The fixture `graymq`, and the marker that configures it."""

from collections.abc import Iterator

import pytest

from graymq import Broker


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "graymq(**options): the options of graymq.Broker, for the fixture graymq")


@pytest.fixture
def graymq(request: pytest.FixtureRequest) -> Iterator[Broker]:
    """A broker for this test alone. Configure it with `@pytest.mark.graymq(topics=["Orders"])`."""
    marker = request.node.get_closest_marker("graymq")
    with Broker(**(marker.kwargs if marker else {})) as broker:
        yield broker
        # pytest shows this only for a test that has failed.
        print(broker.log())
