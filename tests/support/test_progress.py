from types import SimpleNamespace

from asr.cli import terminal


def test_progress_messages_never_report_zero_time_or_100_percent(monkeypatch, caplog):
    monkeypatch.setattr(terminal, "time", SimpleNamespace(monotonic=iter([0, 0, 60, 120, 180]).__next__))
    caplog.set_level("INFO", "asr")
    with terminal.show_progress() as progress:
        for fraction_done in (0, 0.25, 0.999, 1):
            progress("Work", fraction_done)
    assert caplog.messages == ["Work: 25% done, about 3 min left", "Work: 99% done, under a minute left"]
