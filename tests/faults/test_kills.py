"""SIGKILL at random times, during concurrent adds, replacements, deletes and searches."""

from tests.clients import run_command
from tests.faults.servers import RESTARTER_MODULE, kill_process_group, run_server
from tests.faults.write_log import CONNECTION_LOST, WRITER_COUNT, WriteLog
from tests.sizes import get_size, print_report


def test_server_killed_during_writes_keeps_acknowledged_writes(tmp_path, database_url):
    kill_count = get_size(quick=4, full=200)
    with run_server(tmp_path, RESTARTER_MODULE, database_url=database_url) as server:
        write_log = WriteLog(server)
        for _ in range(kill_count):
            process = server.get_supervised_process()
            with write_log.run_traffic(until_failure=True):
                kill_process_group(process)
            server.wait_for_start()
            write_log.verify_stored_state()
        assert server.list_logged_errors() == []

    integrity_check = run_command(
        "check", "--data", server.data_directory, SHAPESEEK_DATABASE_URL=database_url or ""
    )
    assert integrity_check.stdout == "All is in order.\n"
    event_counts = write_log.count_events()
    print_report(f"{kill_count} kills", event_counts)
    assert write_log.get_rejection_codes() == set()
    assert event_counts[CONNECTION_LOST] >= kill_count * WRITER_COUNT
