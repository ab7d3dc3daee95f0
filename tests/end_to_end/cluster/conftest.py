import pytest

from tests.support.cluster import Cluster


@pytest.fixture
def cluster(project, broker, postgres):
    yield Cluster(project, broker, postgres.migrated_database())
    project.close()  # before their Redis goes
