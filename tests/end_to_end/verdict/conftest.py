import pytest

from tests.support.changes import STEADY
from tracepin_console.demo.provider import Model


@pytest.fixture
def project(project):
    """The desk never slips here, so that whatever a run finds is what the test planted."""
    project.provider.models["desk"] = Model(STEADY, latency_s=0.001)
    project.provider.models["judge"].latency_s = 0.001
    project.skip_ramp()
    return project
