"""Formats numbers for people to read, and names the seconds in an hour and a day."""

HOUR, DAY = 3600, 86400


def number(amount: float) -> str:
    return f"{amount:,.0f}"


def counted(amount: float, noun: str) -> str:
    """
    >>> counted(1, "lesson"), counted(1200, "lesson")
    ('1 lesson', '1,200 lessons')
    """
    return f"{number(amount)} {noun}{'' if round(amount) == 1 else 's'}"
