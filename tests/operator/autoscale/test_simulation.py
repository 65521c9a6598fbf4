"""The arithmetic in a closed loop, on short runs of the benchmark's simulation."""

from random import Random

import pytest

from benchmarks.autoscale_loads import bursty, cron_spike, steady
from benchmarks.autoscale_scalers import Gisila, Keda, KedaSettings
from benchmarks.autoscale_world import World


@pytest.mark.parametrize("make_load", [steady, bursty])
def test_tasks_wait_no_longer_than_the_target_and_none_is_interrupted(make_load):
    outcome = World(make_load(Random(1), 1200), Gisila(target_wait=10)).run()
    assert outcome.p95_wait <= 10
    assert outcome.interrupted == 0


def test_a_steady_load_does_not_flap():
    assert World(steady(Random(1), 1200), Gisila()).run().reversals <= 6


def test_the_simulation_does_show_interruptions():
    assert World(steady(Random(1), 1200), Keda(KedaSettings())).run().interrupted > 0


def test_pods_are_there_before_a_spike_and_gone_between_spikes():
    timeline = World(cron_spike(Random(1), 1500), Gisila()).run().timeline

    def pods_at(moment):
        return [pods for at, pods in timeline if at <= moment][-1]

    assert (pods_at(1300), pods_at(1345)) == (0, 25)
