from sweeps.execute.meter import Meter


def logged(capsys, moments):
    now = [0]
    meter = Meter(quiet=False, clock=lambda: now[0])
    for now[0], share in moments:
        meter.show(share, "some trials", [])
    return capsys.readouterr().err.splitlines()


def test_a_short_run_s_log_shows_its_tenths_and_its_end(capsys):
    lines = logged(capsys, [(n / 64, n / 64) for n in range(65)])
    assert [line.split(", ")[1] for line in lines] == [
        f"{n / 64:.0%} of the work" for n in (*range(0, 64, 7), 64)
    ]


def test_a_slow_start_does_not_count_towards_the_time_left(capsys):
    lines = logged(capsys, [(0, 0), (100, 0.01), (100.1, 0.12), (120.2, 0.34)])
    assert lines[1:] == [
        "some trials, 1% of the work, 01:40 gone",
        "some trials, 12% of the work, 01:40 gone",
        "some trials, 34% of the work, 02:00 gone, 00:40 left",
    ]


def test_a_long_run_s_log_gets_a_line_each_minute(capsys):
    assert len(logged(capsys, [(second, second / 10**5) for second in range(181)])) == 4
