import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.model.belief import RECORD_LENGTH, Claims, Report, Reputations

HAM, SPAM = 0, 1


def junked(log_odds, *authors, time=0):
    return Claims({author: Report(SPAM, time) for author in authors}, log_odds=log_odds)


def records_of(log_odds):
    records = Reputations()
    for time, each in enumerate(log_odds):
        records.add(str(time), junked(each, "reader", time=time))
    return records


def test_people_who_agree_add_up_and_people_who_disagree_cancel():
    beliefs = [Reputations().believe(junked(-5, *"abc"[:people]))[1] for people in (1, 2, 3)]
    assert beliefs[0] < 0.1 < beliefs[1] < 0.75 < beliefs[2]
    disputed = Claims({"a": Report(SPAM, 0), "b": Report(HAM, 1)}, log_odds=2)
    assert Reputations().believe(disputed) == (SPAM, pytest.approx(0.88, abs=0.01))


@pytest.mark.parametrize(("is_ruling", "log_odds", "label"), [(False, -6, HAM), (False, 1, SPAM), (True, 20, HAM)])
def test_the_model_decides_between_a_folder_and_a_report_but_a_ruling_stands(is_ruling, log_odds, label):
    found, belief = Reputations().believe(Claims({"reader": Report(SPAM, 0)}, HAM, is_ruling, log_odds))
    assert (found, belief > 0.9) == (label, True)


def test_a_good_past_does_not_excuse_a_bad_day_nor_the_reverse():
    good, bad = [2] * 1000, [-7] * RECORD_LENGTH
    next_report = junked(0, "reader", time=2000)
    assert records_of(good + bad).believe(next_report)[1] < 0.15
    assert records_of(bad + good).believe(next_report)[1] > 0.95
    assert records_of(good + bad).believe(junked(0, "colleague"))[1] > 0.9
    assert records_of(good + bad).by_reporter()["reader", SPAM].believed < 0.01


def test_good_ham_does_not_hide_false_reports_of_spam():
    records = records_of([-7] * 20)
    for time in range(200):
        records.add(f"sent {time}", Claims({"reader": Report(HAM, time / 10)}, log_odds=-7))
    assert records.by_reporter()["reader", SPAM].believed < 0.01


@given(st.lists(st.tuples(st.sampled_from("ab"), st.floats(-99, 99), st.integers(0, 3)), max_size=12), st.randoms())
def test_records_depend_only_on_the_reports_that_they_hold(reports, chance):
    claims = [(str(at), junked(odds, author, time=time)) for at, (author, odds, time) in enumerate(reports)]
    plain, roundabout = Reputations(), Reputations()
    for each in claims[1:]:
        plain.add(*each)
    for each in chance.sample(claims, len(claims)):
        roundabout.add(*each)
    roundabout.by_reporter()
    for each in claims[:1]:
        roundabout.remove(*each)
    assert roundabout.by_reporter() == plain.by_reporter()
