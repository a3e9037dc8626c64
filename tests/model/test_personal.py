from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from filterd.model.personal import Kind, Row, Traits, fingerprint, pack_rows, preference

digests = st.integers(1, 4)
reports = st.builds(Row, st.just(Kind.REPORT), st.booleans(), st.booleans(), digests, digests, digests, st.just(0))
trust = st.builds(Row, st.sampled_from(Kind), st.just(False), st.just(True), digests, st.just(0), digests, st.just(0))


@given(st.lists(reports | trust), digests, digests)
def test_without_proof_no_sender_is_ever_trusted(rows, sender, parent):
    found = preference(pack_rows(rows), Traits([sender], lambda: False, list=1, id=9, parents=[parent]))
    assert found is None or found.is_spam


@given(st.lists(reports | trust), st.lists(st.tuples(digests, digests)))
def test_junking_unproven_mail_never_changes_what_proven_mail_of_that_sender_gets(rows, forgeries):
    message = Traits([1], lambda: True, list=1, id=1, fingerprint=7)
    junked = [Row(Kind.REPORT, True, False, 1, *each, 7) for each in forgeries]
    assert preference(pack_rows(rows + junked), message) == preference(pack_rows(rows), message)


prints = st.sampled_from([0, 1, 2**64 - 1])
any_row = st.builds(Row, st.sampled_from([Kind.REPORT] * 6 + [*Kind]), *[st.booleans()] * 2, *[digests] * 3, prints)


@given(
    st.lists(any_row, max_size=30), st.lists(st.integers(1, 9), max_size=2), st.booleans(), st.integers(1, 20), prints
)
def test_the_rows_that_are_skipped_would_change_nothing(rows, senders, is_proven, id, fingerprint):
    message = Traits(senders, lambda: is_proven, 1, id, fingerprint, parents=[1])
    found = preference(pack_rows(rows), message)
    with patch("filterd.model.personal._related", return_value=rows[::-1]):
        assert preference(b"", message) == found


def test_near_copies_are_found_and_other_texts_are_not():
    draw, found = np.random.default_rng(0), {20: 0, 170: 0}
    for _ in range(200):
        slots = draw.integers(1 << 20, size=400, dtype=np.uint32)
        rows = pack_rows([Row(Kind.REPORT, True, False, 1, fingerprint=fingerprint(slots[:200]))])
        for changed in found:
            found[changed] += bool(
                preference(rows, Traits([2], lambda: False, id=1, fingerprint=fingerprint(slots[changed:][:200])))
            )
    assert found[20] >= 190 and found[170] == 0
