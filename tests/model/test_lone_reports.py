import numpy as np
import pytest

from filterd.model import lone_reports
from filterd.model.bayes import Increment
from filterd.model.belief import Claims, Report
from filterd.model.lone_reports import SourceReports, marks_of
from tests.model.samples import sample_of

TEMPLATE, UNSEEN = sample_of(range(200), []), sample_of(range(1000, 3000), [])


def reported(count):
    """Each report has the template and 300 slots of its own."""
    draw, reports, increments = np.random.default_rng(0), SourceReports(), {}
    for id in map(str, range(count)):
        marks = marks_of(sample_of(range(200), draw.integers(10_000, 1 << 20, 300)))
        increments[id] = Increment(1, 50, 10, Claims({"reader": Report(1, 0)}, source=1, marks=marks))
        reports.add(id, increments[id])
    return reports, increments


@pytest.mark.parametrize("count", [1, 10, 2000])
def test_the_excess_is_what_the_reports_added_and_little_else(count):
    reports, _ = reported(count)
    assert reports.excess(TEMPLATE).steps == pytest.approx(10 * count)
    assert reports.excess(TEMPLATE).mass == 50 * count
    assert reports.excess(UNSEEN).steps.mean() < count**0.5


def test_a_message_reads_no_bitmap_of_a_source_with_many_and_the_kept_sum_stays_exact(monkeypatch):
    reports, increments = reported(100)
    for id in list(increments)[10:]:
        reports.remove(id, increments[id])
    expected = reported(10)[0].excess(UNSEEN)
    monkeypatch.delattr(lone_reports, "_steps")
    assert np.array_equal(reports.excess(UNSEEN).steps, expected.steps)
