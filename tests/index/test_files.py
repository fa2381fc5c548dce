from concurrent.futures import ThreadPoolExecutor

from index.files import write_whole


def test_writers_with_one_process_id_never_leave_a_torn_file(tmp_path):
    path, versions = tmp_path / "weighing.json", [bytes([n]) * 100_000 * n for n in range(1, 5)]

    def write_and_read(raw):
        write_whole(path, raw)
        return path.read_bytes() in versions

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, versions * 50))
    assert list(tmp_path.iterdir()) == [path]
