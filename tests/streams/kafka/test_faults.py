from tests.broker import Broker
from tests.streams.kafka.faults import run_faults


def test_no_fault_changes_a_snapshot_or_an_alert(tmp_path):
    with Broker(tmp_path) as broker:  # Its own, since one fault is to restart it.
        compared = run_faults(broker, seed=1)
    assert compared["snapshots"] > 500
    assert compared["alerts"] > 100
