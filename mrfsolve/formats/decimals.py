"""From a decimal's digits and exponent to the nearest float64."""

import numpy as np

from mrfsolve.kernels import step
from mrfsolve.kernels.arithmetic import wide

LARGEST_MANTISSA = 9 * 10**17  # from here on, one more digit could overflow
REACH = 250  # of the exponent
_SPLITTER = 2.0**27 + 1


def _power_of_ten(power: int) -> tuple[float, float]:
    """The nearest float, and the nearest to what that misses."""
    above, below = (10**power, 1) if power >= 0 else (1, 10**-power)
    numerator, denominator = (above / below).as_integer_ratio()
    return above / below, (above * denominator - numerator * below) / (below * denominator)


_POWERS, _REMAINDERS = np.array([_power_of_ten(power) for power in range(-REACH, REACH + 1)]).T.copy()


@step
def decimal_value(mantissa: int, exponent: int) -> float:
    """NaN where more precision would be needed to be sure."""
    if mantissa <= 2**53 and abs(exponent) <= 22:  # Clinger's path: both are exact, so one operation rounds correctly
        return mantissa / _POWERS[REACH - exponent] if exponent < 0 else mantissa * _POWERS[REACH + exponent]
    if mantissa >= LARGEST_MANTISSA or abs(exponent) > REACH:
        return np.nan if mantissa else 0.0
    leading, power = np.float64(mantissa), _POWERS[REACH + exponent]
    product = leading * power
    rest = _missed(leading, power) + (leading * _REMAINDERS[REACH + exponent] + (mantissa - wide(leading)) * power)
    doubt = 1e-28 * product
    return product + rest if product + (rest - doubt) == product + (rest + doubt) else np.nan


@step
def _missed(first: float, second: float) -> float:
    """Dekker's exact error of a product."""
    high, low = _halves(first)
    other_high, other_low = _halves(second)
    return ((high * other_high - first * second) + high * other_low + low * other_high) + low * other_low


@step
def _halves(value: float) -> tuple[float, float]:
    scaled = _SPLITTER * value
    high = scaled - (scaled - value)
    return high, value - high
