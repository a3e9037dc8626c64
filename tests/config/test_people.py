import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.config.people import PeopleConfig

ALIASES = """# Who is who
Sales: reader
desk@example.org   \\reader

help:
    desk
team: reader,
    colleague
archive: /var/mail/archive
robot: "|/usr/bin/robot"
@other.example.org reader
first: second
second: first
"""


@pytest.mark.parametrize("saved", [ALIASES, "\ufeff" + ALIASES.replace("\n", "\r\n"), ALIASES.upper().rstrip()])
def test_an_alias_for_one_person_is_that_person_and_any_other_is_itself(tmp_path, saved):
    (tmp_path / "aliases").write_bytes(saved.encode())
    people = PeopleConfig(domains=["example.org"], alias_files=[tmp_path / "aliases"])
    assert {people.person(f"{name}@example.org") for name in ("sales", "desk", "help")} == {"reader@example.org"}
    for name in "team@example.org", "archive@example.org", "robot@example.org", "a@other.example.org":
        assert people.person(name) == name
    assert people.person("first") in ("first@example.org", "second@example.org")


def test_a_missing_alias_file_is_refused(tmp_path):
    with pytest.raises(ValueError, match="cannot read the alias file"):
        PeopleConfig(alias_files=[tmp_path / "absent"])


@given(st.text(max_size=30), st.sampled_from([[], ["example.org"]]))
def test_any_text_is_among_the_names_of_some_person(name, domains):
    people = PeopleConfig(domains=domains)
    assert people.person(name) in people.names(name)
