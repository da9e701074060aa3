"""Numbers as sums of few signed powers of two."""

from collections.abc import Iterator


def signed_digits(number: int) -> Iterator[tuple[int, int]]:
    """The fewest `(shift, sign)` pairs whose signed powers of two add up to `number`.

    >>> list(signed_digits(7))
    [(0, -1), (3, 1)]
    """
    shift = 0
    while number:
        if number & 1:
            sign = 2 - number % 4
            yield shift, sign
            number -= sign
        number, shift = number >> 1, shift + 1


def digit_count(number: int) -> int:
    """How many pairs `signed_digits` gives."""
    return (3 * number ^ number).bit_count()
