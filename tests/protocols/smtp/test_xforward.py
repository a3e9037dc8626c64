import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.protocols.smtp import xforward
from filterd.protocols.smtp.replies import RefusalError
from filterd.protocols.smtp.text import to_text


@given(st.dictionaries(st.sampled_from(xforward.ATTRIBUTES), st.binary(max_size=160).map(to_text)))
def test_any_values_survive_a_round_trip_in_short_plain_commands(attributes):
    received = {}
    for command in xforward.commands(attributes, offered=xforward.ATTRIBUTES):
        assert command.isascii() and command.isprintable() and len(command) <= 510
        received |= xforward.parse_attributes(command.removeprefix("XFORWARD "))
    assert received == attributes


def test_attributes_that_do_not_fit_in_one_command_take_two():
    assert len(xforward.commands({"NAME": "n" * 255, "HELO": "h" * 255}, offered=xforward.ATTRIBUTES)) == 2


@pytest.mark.parametrize("argument", ["", "ADDR", "COLOUR=blue"])
def test_an_argument_without_known_attributes_is_refused(argument):
    with pytest.raises(RefusalError):
        xforward.parse_attributes(argument)
