from testbed.cluster_fixtures import *  # noqa: F403
